"""The HTTP front on the service: JSON calls, the live page and Prometheus' metrics."""
