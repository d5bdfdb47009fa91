"""The oncology agent."""

from typing import Any

from examples.fleet.agent import Conversation, serve
from examples.fleet.tools import Tools


async def script(tools: Tools, text: str, patient: dict[str, Any]) -> Conversation:
    history = await tools.use("fetch the medical history of a patient", patient)
    yield f"History: {history.text}"


app = serve(
    "oncology",
    skill="Assists the doctors who treat cancer.",
    instructions="You assist the oncology department. Answer with the tools that you find.",
    script=script,
)
