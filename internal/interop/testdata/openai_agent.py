"""Use servers as the OpenAI Agents SDK does for a model: python openai_agent.py VISITS.

clients_test.go describes the input and the output. A result is what the model would be given.
"""

import asyncio
import json
import sys
from typing import Any

from agents import Agent, RunContextWrapper, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from agents.tool_context import ToolContext


async def visit(plan: dict[str, Any]) -> dict[str, Any]:
    async with MCPServerStreamableHttp({"url": plan["url"]}, client_session_timeout_seconds=30) as server:
        agent = Agent(name="interop", mcp_servers=[server])
        tools = {tool.name: tool for tool in await agent.get_all_tools(RunContextWrapper(None))}
        answers = []
        for step in plan["steps"]:
            if step["method"] == "tools/list":
                result = [[t.name, t.description, t.params_json_schema] for t in tools.values()]
            else:
                name, arguments = step["params"]["name"], json.dumps(step["params"]["arguments"])
                context = ToolContext(None, tool_name=name, tool_call_id="1", tool_arguments=arguments)
                result = await tools[name].on_invoke_tool(context, arguments)
            answers.append({"result": {"content": result}})
        return {"answers": answers}


set_tracing_disabled(True)
for plan in json.loads(sys.argv[1]):
    print(json.dumps(asyncio.run(visit(plan))), flush=True)
