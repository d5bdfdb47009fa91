"""Health records, as an ordinary MCP server. No other node has DATABASE_URL."""

import os

import psycopg
from fastmcp import FastMCP

mcp = FastMCP("records")


@mcp.tool
def fetch_history(patient_id: str) -> list[str]:
    """Fetch the medical history of a patient from their health record."""
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        rows = database.execute("SELECT day, note FROM history WHERE patient = %s ORDER BY day", [patient_id])
        return [f"{day}: {note}" for day, note in rows]


app = mcp.http_app()
