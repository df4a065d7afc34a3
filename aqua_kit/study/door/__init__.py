"""The door: how people and outside agents score and propose ideas. Python, the CLI and MCP all call one `Door`."""
