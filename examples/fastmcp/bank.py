"""A small bank, as an ordinary MCP server."""

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

mcp = FastMCP("bank")

scores = {882: 745, 883: 590}
balances = {882: 120_000, 883: 4_500}


@mcp.tool
def fetch_score(customer_id: int) -> int:
    """Fetch the credit score of a customer."""
    if customer_id not in scores:
        raise ToolError(f"there is no customer {customer_id}")
    return scores[customer_id]


@mcp.tool
def deposit(customer_id: int, cents: int) -> int:
    """Pay money into a customer's account, and return the new balance."""
    if customer_id not in balances or cents <= 0:
        raise ToolError("a deposit needs a known customer and a positive amount")
    balances[customer_id] += cents
    return balances[customer_id]


@mcp.tool
def export_accounts() -> dict[int, int]:
    """Export the balance of every account."""
    return balances
