"""The shop as a FastMCP server, on the loopback port that its argument names."""

import sys
from typing import Literal

from fastmcp import FastMCP
from pydantic import BaseModel, Field

mcp = FastMCP("shop")


class Item(BaseModel):
    sku: str = Field(pattern="^[A-Z]{2}-[0-9]+$")
    quantity: int = Field(ge=1)
    label: str = ""


# It is async, which spares FastMCP a thread and so makes the mesh's share the larger.
async def process(
    customer_id: int,
    currency: Literal["EUR", "GBP", "USD"],
    items: list[Item],
    note: str | None = None,
) -> str:
    """Process an order."""
    return f"{items[0].sku} for customer {customer_id} in {currency}"


for name in ("quote", "check", "order"):
    mcp.tool(process, name=name)

mcp.run(
    "http",
    host="127.0.0.1",
    port=int(sys.argv[1]),
    show_banner=False,
    log_level="warning",
)
