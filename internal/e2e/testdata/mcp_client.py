"""Make calls with the official MCP client.

The argument is a JSON list of visits. Each is printed as one line of JSON: the
revision agreed, the names of the tools listed, and the result of each call.
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, MCPError, StdioServerParameters


async def call(client: Client, name: str, arguments: dict[str, Any]) -> Any:
    try:
        result = await client.call_tool(name, arguments)
    except MCPError as error:
        return {"error": error.error.model_dump(mode="json")}
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def visit(plan: dict[str, Any]) -> dict[str, Any]:
    server = plan.get("url") or StdioServerParameters(command=plan["command"][0], args=plan["command"][1:])
    async with Client(server, mode=plan["mode"], read_timeout_seconds=30) as client:
        return {
            "version": client.protocol_version,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "results": [await call(client, c["name"], c["arguments"]) for c in plan["calls"]],
        }


async def main() -> None:
    for plan in json.loads(sys.argv[1]):
        print(json.dumps(await visit(plan)), flush=True)


asyncio.run(main())
