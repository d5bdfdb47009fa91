"""Run the agents of examples/frameworks: python frameworks.py langgraph|adk VISITS.

VISITS is a JSON list of {"url", "calls": [{"name", "args"}]}. A model makes those calls in turn, and then
answers with what the framework gave it, as {"tools": [NAME], "results": [TEXT]}. Each answer is a line.
"""

import asyncio
import json
import sys
from collections.abc import AsyncGenerator
from typing import Any


async def langgraph(url: str, calls: list[dict[str, Any]]) -> str:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    from examples.frameworks.with_langgraph import ask

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools: Any, **_: Any) -> Any:
            return self.bind(names=[tool.name for tool in tools])

        def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **bound: Any) -> Any:
            results = [m.text for m in messages if m.type == "tool"]
            if len(results) < len(calls):
                message = AIMessage("", tool_calls=[{**calls[len(results)], "id": str(len(results))}])
            else:
                message = AIMessage(json.dumps({"tools": bound["names"], "results": results}))
            return ChatResult(generations=[ChatGeneration(message=message)])

    return await ask(Model(), url, "Go.")


async def adk(url: str, calls: list[dict[str, Any]]) -> str:
    from google.adk.models import BaseLlm, LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai.types import ModelContent, Part

    from examples.frameworks.with_adk import make_agent

    class Model(BaseLlm):
        async def generate_content_async(
            self, request: Any, stream: bool = False
        ) -> AsyncGenerator[Any, None]:
            responses = [
                p.function_response for c in request.contents for p in c.parts if p.function_response
            ]
            results = [r.response["content"][0]["text"] for r in responses]
            if len(results) < len(calls):
                part = Part.from_function_call(**calls[len(results)])
            else:
                names = [f.name for tool in request.config.tools for f in tool.function_declarations]
                part = Part(text=json.dumps({"tools": names, "results": results}))
            yield LlmResponse(content=ModelContent([part]))

    async with InMemoryRunner(make_agent(Model(model="scripted"), url)) as runner:
        events: Any = await runner.run_debug("Go.", quiet=True)
    return str(events[-1].content.parts[0].text)


for visit in json.loads(sys.argv[2]):
    print(asyncio.run({"langgraph": langgraph, "adk": adk}[sys.argv[1]](**visit)), flush=True)
