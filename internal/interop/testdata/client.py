"""Make visits with the Python SDK's client. clients_test.go describes the input and the output."""

import asyncio
import json
import sys
from collections.abc import Awaitable
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, types


def plain(model: Any) -> Any:
    return model and model.model_dump(mode="json", by_alias=True, exclude_none=True)


def send(client: Client, method: str, params: dict[str, Any]) -> Awaitable[Any]:
    match method:
        case "tools/list":
            return client.list_tools()
        case "tools/call":
            return client.call_tool(params["name"], params["arguments"], meta=params.get("_meta"))
        case "prompts/list":
            return client.list_prompts()
        case "prompts/get":
            return client.get_prompt(**params)
        case "resources/list":
            return client.list_resources()
        case "resources/templates/list":
            return client.list_resource_templates()
        case "resources/read":
            return client.read_resource(**params)
        case "resources/subscribe":
            return client.subscribe_resource(**params)
        case "completion/complete":
            return client.complete(types.PromptReference(**params["ref"]), params["argument"])
    raise ValueError(method)


async def visit(plan: dict[str, Any]) -> dict[str, Any]:
    events: list[str] = []

    async def roots(context: Any) -> types.ListRootsResult:
        return types.ListRootsResult(roots=[types.Root(uri=plan["root"])])

    async def elicit(context: Any, params: Any) -> types.ElicitResult:
        events.append(f"elicitation: {params.message}")
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def sample(context: Any, params: Any) -> types.CreateMessageResult:
        events.append(f"sampling: {params.system_prompt}")
        content = types.TextContent(text="a sample")
        return types.CreateMessageResult(role="assistant", model="none", content=content)

    async def notice(message: Any) -> None:
        if isinstance(message, types.ProgressNotification):
            events.append(f"progress: {message.params.progress:g}/{message.params.total:g}")
        elif isinstance(message, types.ResourceUpdatedNotification):
            events.append(f"updated: {message.params.uri}")

    server = plan.get("url") or StdioServerParameters(command=plan["command"][0], args=plan["command"][1:])
    async with Client(
        server,
        list_roots_callback=roots,
        elicitation_callback=elicit,
        sampling_callback=sample,
        message_handler=notice,
    ) as client:
        answers = []
        for step in plan["steps"]:
            events.clear()
            try:
                answer = {"result": plain(await send(client, step["method"], step["params"]))}
            except MCPError as error:
                answer = {"error": f"{error.error.code}: {error.error.message}"}
            for _ in range(500):
                if len(events) < step["events"]:
                    await asyncio.sleep(0.01)
            answers.append(answer | {"events": events[: step["events"]]})
        described = [plain(client.server_info), plain(client.server_capabilities), client.instructions]
        return {"version": client.protocol_version, "server": described, "answers": answers}


for plan in json.loads(sys.argv[1]):
    print(json.dumps(asyncio.run(visit(plan))), flush=True)
