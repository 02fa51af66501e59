"""Everything between the wire and a stored message: connections, grants, channels and requests."""
