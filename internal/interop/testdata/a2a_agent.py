"""An agent on a2a-sdk, in both versions and bindings: python a2a_agent.py PORT.

It knows nothing of callers. It pauses for "ask", works until it is cancelled for "work",
and otherwise answers "done: " and the text.
"""

import asyncio
import sys

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette


class Reviewer(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        match context.get_user_input():
            case "ask":
                await task.requires_input()
            case "work":
                await task.start_work()
                await asyncio.Event().wait()
            case text:
                await task.add_artifact([Part(text="done: " + text)])
                await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


port = int(sys.argv[1])
card = AgentCard(
    name="Compliance",
    description="Reviews customers",
    version="1",
    capabilities=AgentCapabilities(streaming=True),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="aml", name="AML", description="Screens for laundering", tags=["aml"])],
    supported_interfaces=[
        AgentInterface(
            url=f"http://127.0.0.1:{port}{path}", protocol_binding=binding, protocol_version=version
        )
        for version in ("1.0", "0.3")
        for binding, path in (("JSONRPC", "/rpc"), ("HTTP+JSON", "/rest"))
    ],
)
handler = DefaultRequestHandler(Reviewer(), InMemoryTaskStore(), card)
routes = [
    *create_agent_card_routes(card),
    *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
    *create_rest_routes(handler, path_prefix="/rest", enable_v0_3_compat=True),
]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=port, log_level="warning")
