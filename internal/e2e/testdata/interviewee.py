"""Answer servers of both eras with the official client, in both eras and over HTTP+SSE."""

import asyncio
import sys
from typing import Any

from mcp import Client, types
from mcp.client.sse import sse_client


async def elicit(_context: Any, _params: Any) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "py"})


async def sample(_context: Any, _params: Any) -> types.CreateMessageResult:
    content = types.TextContent(type="text", text="Hello")
    return types.CreateMessageResult(role="assistant", model="py", content=content)


async def roots(_context: Any) -> types.ListRootsResult:
    return types.ListRootsResult.model_validate({"roots": [{"uri": "file:///py"}]})


async def visit(server: Any, mode: Any) -> None:
    async with Client(
        server,
        mode=mode,
        read_timeout_seconds=30,
        elicitation_callback=elicit,
        sampling_callback=sample,
        list_roots_callback=roots,
    ) as client:
        await client.call_tool("modern__media", {})  # checked against the listed schema
        for node in ("modern", "legacy", "stdio"):
            result = await client.call_tool(f"{node}__interview", {})
            print(result.model_dump()["content"][0]["text"])


async def main(url: str) -> None:
    await visit(url, "auto")
    await visit(url, "legacy")
    await visit(sse_client(url), "legacy")


asyncio.run(main(sys.argv[1]))
