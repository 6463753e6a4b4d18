"""The HTTP fronts on the engine: JSON calls, the live page and Prometheus' metrics."""
