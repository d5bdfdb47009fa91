"""The triage agent."""

from typing import Any

from examples.fleet.agent import Conversation, serve
from examples.fleet.tools import Tools


async def script(tools: Tools, text: str, case: dict[str, Any]) -> Conversation:
    patient = {"patient_id": case["patient_id"]}
    visit = await tools.use("book a visit with a doctor", {**patient, "department": case["department"]})
    history = await tools.use("fetch the medical history of a patient", patient)
    if history.failed:  # knowing its name does not help
        history = await tools.call("records/fetch_history", patient)
    yield f"Visit: {visit.text}. History: {history.text}."


app = serve(
    "triage",
    skill="Takes in a new patient.",
    instructions="You take in patients. Use the tools that you find, or say that there are none.",
    script=script,
)
