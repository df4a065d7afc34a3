"""The door for outside agents and people. Python, the commands and the MCP server are three faces of one `Door`."""
