"""Stand-ins for testing a host or a plugin."""
