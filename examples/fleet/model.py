"""Lets an OpenAI-compatible model use the mesh's tools, with a second model as fallback."""

import json
import os
import sys
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from openai import APIError, AsyncOpenAI
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessage
from opentelemetry import trace

from .tools import Tools

MAX_ROUNDS = 20  # of tool calls in one task
TIMEOUT = 60  # seconds for one completion


@dataclass
class Model:
    name: str
    client: AsyncOpenAI


def configured() -> list[Model]:
    models = []
    for prefix in ("OPENAI_", "FALLBACK_OPENAI_"):
        if name := os.getenv(f"{prefix}MODEL"):
            url = os.getenv(f"{prefix}BASE_URL") or sys.exit(f"{prefix}MODEL needs {prefix}BASE_URL")
            # Given no key, the client would send the first model's to the second.
            key = os.getenv(f"{prefix}API_KEY") or "none"
            models.append(Model(name, AsyncOpenAI(base_url=url, api_key=key, timeout=TIMEOUT, max_retries=0)))
    return models


async def complete(
    models: list[Model], messages: list[Any], functions: list[ChatCompletionFunctionToolParam]
) -> ChatCompletionMessage:
    model, *others = models
    try:
        answer = await model.client.chat.completions.create(
            model=model.name, messages=messages, tools=functions
        )
    except APIError as error:
        if not others:
            raise RuntimeError(f"the model {model.name} failed: {error}") from error
        event = {"from": model.name, "to": others[0].name, "error.type": type(error).__name__}
        trace.get_current_span().add_event("model.fallback", event)
        return await complete(others, messages, functions)
    return answer.choices[0].message


async def converse(
    models: list[Model], instructions: str, tools: Tools, text: str, data: dict[str, Any]
) -> AsyncGenerator[str, str]:
    functions: list[ChatCompletionFunctionToolParam] = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description or "", "parameters": t.input_schema},
        }
        for t in await tools.definitions()
    ]
    messages: list[Any] = [
        {"role": "system", "content": instructions},
        {"role": "user", "content": f"{text}\n{json.dumps(data)}"},
    ]
    for _ in range(MAX_ROUNDS):
        message = await complete(models, messages, functions)
        messages.append(message.to_dict())
        for call in message.tool_calls or []:
            assert call.type == "function"
            try:
                result = (await tools.invoke(call.function.name, json.loads(call.function.arguments))).text
            except ValueError as error:
                result = f"the arguments are not a JSON object: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if not message.tool_calls:
            messages.append({"role": "user", "content": (yield message.content or "")})
    raise RuntimeError(f"the model had no answer after {MAX_ROUNDS} rounds")
