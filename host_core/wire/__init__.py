"""JSON-RPC, its transports, and the shapes of MCP's and MCPL's messages."""
