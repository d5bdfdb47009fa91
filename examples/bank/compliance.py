"""The compliance agent."""

from typing import Any

from examples.fleet.agent import Conversation, serve
from examples.fleet.tools import Tools


async def script(tools: Tools, text: str, customer: dict[str, Any]) -> Conversation:
    found = await tools.use("search the sanctions watchlist", customer)
    yield "not clear" if found.failed or found.data["listed"] else "clear"


app = serve(
    "compliance-agent",
    skill="Runs an anti-money-laundering (AML) check on a customer.",
    instructions='Search the sanctions watchlist for the customer. Answer only "clear" or "not clear".',
    script=script,
)
