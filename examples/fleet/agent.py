"""Serves an agent over A2A. A model decides what it does if one is configured, and otherwise its script."""

import os
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from a2a.helpers import get_data_parts, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from a2a.utils.errors import UnsupportedOperationError
from opentelemetry import propagate
from starlette.applications import Starlette

from .tools import Tools
from .tracing import lifespan, tracer

# Yields its answer. If a call awaits approval then, it is resumed with the task's next message.
Conversation = AsyncGenerator[str, str]
# Is given the text and the data of the message that starts a task.
Script = Callable[[Tools, str, dict[str, Any]], Conversation]


@dataclass
class Executor(AgentExecutor):
    name: str
    script: Script
    paused: dict[str, tuple[Tools, Conversation]]

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task = context.current_task or new_task_from_user_message(context.message)
        # Passing on the trace context that came in is all that the mesh asks of an agent.
        with tracer.start_as_current_span(
            self.name, propagate.extract(context.call_context.state["headers"])
        ):
            if task.id in self.paused:
                tools, conversation = self.paused.pop(task.id)
                tools.awaits_approval = False
                answer = await conversation.asend(context.get_user_input())
            else:
                await event_queue.enqueue_event(task)
                tools = Tools(self.name, os.environ["EGRESS_URL"])
                data: dict[str, Any] = next(iter(get_data_parts(context.message.parts)), {})
                conversation = self.script(tools, context.get_user_input(), data)
                answer = await anext(conversation)

        updater = TaskUpdater(event_queue, task.id, task.context_id)
        message = updater.new_agent_message([new_text_part(answer)])
        if tools.awaits_approval:
            self.paused[task.id] = tools, conversation
            await updater.requires_input(message)
        else:
            await updater.complete(message)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise UnsupportedOperationError


def serve(name: str, *, skill: str, instructions: str, script: Script) -> Starlette:
    """Make an agent's ASGI app. Others find it by `skill`; `instructions` are for its model."""
    if os.getenv("OPENAI_MODEL"):
        from . import model  # slow to import

        script = partial(model.converse, model.configured(), instructions)
    card = AgentCard(
        name=name,
        description=skill,
        version="1",
        supported_interfaces=[
            AgentInterface(url=os.environ["OWN_URL"], protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=AgentCapabilities(),
        default_input_modes=["text/plain", "application/json"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id=name, name=name, description=skill, tags=[name])],
    )
    handler = DefaultRequestHandler(Executor(name, script, {}), InMemoryTaskStore(), card)
    routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
    return Starlette(routes=routes, lifespan=lifespan)
