"""A FastMCP server on stdio that calls another through the mesh, and knows no chains.

Usage: relay.py EGRESS_URL CAPABILITY
"""

import sys

from fastmcp import Client, FastMCP

server = FastMCP("relay")


@server.tool
async def relay() -> str:
    """Ask the next server."""
    async with Client(sys.argv[1]) as mesh:
        result = await mesh.call_tool("call_tool", {"capability": sys.argv[2]}, raise_on_error=False)
    return str(result.content)


server.run(show_banner=False)
