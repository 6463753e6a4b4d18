"""All that a server does with its streams, whatever the protocol. Start at `engine.Engine`."""
