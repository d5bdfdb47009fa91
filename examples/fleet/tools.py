"""All that an agent knows of the mesh: an MCP server with the tools find_tools and call_tool."""

import json
from dataclasses import dataclass
from typing import Any

from fastmcp import Client
from mcp.types import TextContent, Tool


@dataclass
class Result:
    text: str
    data: dict[str, Any]
    failed: bool


class Tools:
    def __init__(self, node: str, egress_url: str) -> None:
        self.node = node
        self.awaits_approval = False
        self._client = Client(f"{egress_url}/mcp")  # it sends the current trace context by itself

    async def definitions(self) -> list[Tool]:
        async with self._client:
            return await self._client.list_tools()

    async def invoke(self, name: str, arguments: dict[str, Any]) -> Result:
        """Call find_tools or call_tool, and tell what happened. Scripts and models both end up here."""
        self._tell(f"{name} {json.dumps(arguments)}")
        async with self._client:
            answer = await self._client.call_tool_mcp(name, arguments)
        text = "\n".join(block.text for block in answer.content if isinstance(block, TextContent))
        result = Result(text, answer.structured_content or {}, answer.is_error)

        if refusal := (answer.meta or {}).get("irca/refusal"):
            self.awaits_approval |= refusal["reason"] == "approval_required"
            self._tell(f"  refused as {refusal['reason']}: {refusal['message']}")
        elif name == "find_tools":
            best = "" if result.data["verdict"] == "none" else result.data["matches"][0]["capability"]
            self._tell(f"  {result.data['verdict']} {best}")
        else:
            self._tell(f"  {result.data.get('message', text)}")
        return result

    async def call(self, capability: str, arguments: dict[str, Any], key: str | None = None) -> Result:
        once = {"idempotency_key": key} if key else {}
        return await self.invoke("call_tool", {"capability": capability, "arguments": arguments, **once})

    async def use(self, intent: str, arguments: dict[str, Any], key: str | None = None) -> Result:
        """Find a tool or an agent, and call it."""
        found = await self.invoke("find_tools", {"intent": intent, "limit": 1})
        if found.failed:
            return found
        if found.data["verdict"] != "none":
            best = found.data["matches"][0]
            # Search can offer a neighbour of what is missing. A model would read it; this checks its schema.
            schema = best["input_schema"]
            if set(schema.get("required", [])) <= set(arguments) <= set(schema.get("properties", [])):
                return await self.call(best["capability"], arguments, key)
            self._tell(f"  which is for something else: {best['description']}")
        return Result(f"no capability exists to {intent}", {}, failed=True)

    def _tell(self, text: str) -> None:
        print(f"{self.node:>17}  {text}")
