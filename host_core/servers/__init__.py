"""Connections to servers: the handshake, the grant, and the channels that they register."""
