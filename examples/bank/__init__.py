"""A mortgage, handled by two agents and two MCP servers."""
