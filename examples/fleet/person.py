"""A person who asks agents for things, with the stock A2A client."""

import asyncio
import json
import sys
from dataclasses import dataclass
from typing import Any

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_message_text, new_data_part, new_message, new_text_part
from a2a.types import Message, Role, SendMessageRequest, Task
from a2a.utils.errors import A2AError
from opentelemetry import propagate


@dataclass
class Person:
    actor: str
    egress_url: str

    def ask(self, agent: str, text: str, data: dict[str, Any]) -> Task:
        self._tell(f"to {agent}: {text} {json.dumps(data)}")
        message = new_message([new_text_part(text), new_data_part(data)], role=Role.ROLE_USER)
        return self._exchange(agent, message)

    def reply(self, agent: str, task: Task, text: str) -> Task:
        self._tell(f"to {agent}: {text}")
        message = new_message([new_text_part(text)], task.context_id, task.id, Role.ROLE_USER)
        return self._exchange(agent, message)

    def _exchange(self, agent: str, message: Message) -> Task:
        try:
            task = asyncio.run(self._send(agent, message))
        except A2AError as error:
            sys.exit(f"{agent} did not answer: {error}")
        print(f"{agent:>17}  answers: {get_message_text(task.status.message)}", flush=True)
        return task

    async def _send(self, agent: str, message: Message) -> Task:
        headers = {"Irca-Actor": self.actor}
        propagate.inject(headers)
        async with httpx.AsyncClient(headers=headers, timeout=None, trust_env=False) as http:
            config = ClientConfig(httpx_client=http, streaming=False)
            client = await create_client(f"{self.egress_url}/a2a/{agent}", config)
            [answer] = [event async for event in client.send_message(SendMessageRequest(message=message))]
        return answer.task

    def _tell(self, text: str) -> None:
        print(f"\n{self.actor:>17}  {text}", flush=True)
