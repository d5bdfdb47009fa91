"""The compliance agent's own tool, as an ordinary MCP server."""

from fastmcp import FastMCP

mcp = FastMCP("watchlist")
listed = {"C-884"}


@mcp.tool
def screen_customer(customer_id: str) -> dict[str, bool]:
    """Search the sanctions watchlist for a customer."""
    return {"listed": customer_id in listed}


app = mcp.http_app()
