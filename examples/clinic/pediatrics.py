"""The pediatrics agent."""

from typing import Any

from examples.fleet.agent import Conversation, serve
from examples.fleet.tools import Tools


async def script(tools: Tools, text: str, data: dict[str, Any]) -> Conversation:
    visits = await tools.use("list the appointments of a department", {"department": "pediatrics"})
    yield f"Waiting: {visits.text}"


app = serve(
    "pediatrics",
    skill="Assists the doctors who treat children.",
    instructions="You assist the pediatrics department. Answer with the tools that you find.",
    script=script,
)
