"""The clinic's diary, as an ordinary MCP server."""

from typing import Literal

from fastmcp import FastMCP

Department = Literal["pediatrics", "oncology"]

mcp = FastMCP("appointments")
queues: dict[Department, list[str]] = {"pediatrics": [], "oncology": []}


@mcp.tool
def book_visit(patient_id: str, department: Department) -> dict[str, int]:
    """Book a visit with a doctor."""
    queues[department].append(patient_id)
    return {"turn": len(queues[department])}


@mcp.tool
def list_visits(department: Department) -> list[str]:
    """List the appointments of a department, in order."""
    return queues[department]


app = mcp.http_app()
