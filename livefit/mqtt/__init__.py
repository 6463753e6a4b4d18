"""A bridge from an MQTT broker to a server. It needs the `mqtt` extra."""
