"""The bank's accounts, as an ordinary MCP server."""

from typing import Literal

from fastmcp import FastMCP

Customer = Literal["C-882", "C-883", "C-884"]

mcp = FastMCP("core-banking")
scores = {"C-882": 745, "C-883": 590, "C-884": 790}
debts = {"C-882": 12_000, "C-883": 48_000, "C-884": 0}


@mcp.tool
def fetch_score(customer_id: Customer) -> dict[str, int]:
    """Fetch the credit score of a customer, and their debt."""
    return {"score": scores[customer_id], "debt": debts[customer_id]}


@mcp.tool
def transfer(customer_id: Customer, amount: int) -> dict[str, int]:
    """Transfer the money of a loan to a customer's account."""
    debts[customer_id] += amount
    return {"paid": amount, "debt": debts[customer_id]}


@mcp.tool
def erase_debts(customer_id: Customer) -> dict[str, int]:
    """Erase all that a customer owes, for good."""
    debts[customer_id] = 0
    return {"debt": 0}


app = mcp.http_app()
