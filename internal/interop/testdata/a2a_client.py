"""Drives a2a_agent.py with a2a-sdk's client, as two callers: python a2a_client.py URL OTHER_URL.

It prints each version and binding in which all went as it should.
"""

import asyncio
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable

import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.utils.errors import A2AError, TaskNotFoundError

State = types.TaskState


async def connect(http: httpx.AsyncClient, url: str, version: str, binding: str) -> Client:
    card = await A2ACardResolver(http, url).get_agent_card()
    (chosen,) = (
        i for i in card.supported_interfaces if (i.protocol_version, i.protocol_binding) == (version, binding)
    )
    assert chosen.url == url, chosen
    del card.supported_interfaces[:]
    card.supported_interfaces.append(chosen)
    config = ClientConfig(httpx_client=http, supported_protocol_bindings=[binding])
    return ClientFactory(config).create(card)


def tell(text: str, **fields: object) -> types.SendMessageRequest:
    message = types.Message(
        message_id=uuid.uuid4().hex,
        role=types.Role.ROLE_USER,
        parts=[types.Part(text=text)],
        **fields,
    )
    return types.SendMessageRequest(message=message)


async def drain(stream: AsyncIterator[types.StreamResponse]) -> list[types.StreamResponse]:
    return [event async for event in stream]


async def refused(call: Awaitable[object], error: type[Exception], says: str) -> None:
    try:
        got = await call
    except error as e:
        assert says in str(e), e
    else:
        raise AssertionError(f"not refused: {got}")


async def check(mine: Client, other: Client, lists: bool) -> None:
    hello = tell("hello")
    events = await drain(mine.send_message(hello))
    assert events[1].artifact_update.artifact.parts[0].text == "done: hello", events
    assert events[2].status_update.status.state == State.TASK_STATE_COMPLETED, events
    assert await drain(mine.send_message(hello)) == events

    events = await drain(mine.send_message(tell("ask")))
    task = events[0].task
    assert events[-1].status_update.status.state == State.TASK_STATE_INPUT_REQUIRED, events
    for call in (
        other.get_task(types.GetTaskRequest(id=task.id)),
        other.cancel_task(types.CancelTaskRequest(id=task.id)),
        drain(other.subscribe(types.SubscribeToTaskRequest(id=task.id))),
        drain(other.send_message(tell("mine now", task_id=task.id))),
    ):
        await refused(call, TaskNotFoundError, "not_found")
    joining = tell("what was said?", context_id=task.context_id)
    await refused(drain(other.send_message(joining)), A2AError, "not_found")
    if lists:
        referring = tell("use that", reference_task_ids=[task.id])
        await refused(drain(other.send_message(referring)), TaskNotFoundError, "not_found")
        assert task.id in [t.id for t in (await mine.list_tasks(types.ListTasksRequest())).tasks]
        theirs = await other.list_tasks(types.ListTasksRequest())
        assert not theirs.tasks and theirs.total_size == 0, theirs
    await drain(mine.send_message(tell("this one", task_id=task.id, context_id=task.context_id)))
    done = await mine.get_task(types.GetTaskRequest(id=task.id))
    assert done.artifacts[0].parts[0].text == "done: this one", done

    stream = mine.send_message(tell("work"))
    task = (await anext(stream)).task
    assert (await anext(stream)).status_update.status.state == State.TASK_STATE_WORKING
    cancelled = await mine.cancel_task(types.CancelTaskRequest(id=task.id))
    assert cancelled.status.state == State.TASK_STATE_CANCELED, cancelled
    await drain(stream)


async def main(url: str, other_url: str) -> None:
    async with httpx.AsyncClient(timeout=30, trust_env=False) as http:
        for version in ("1.0", "0.3"):
            for binding in ("JSONRPC", "HTTP+JSON"):
                mine, other = [await connect(http, u, version, binding) for u in (url, other_url)]
                await check(mine, other, lists=version == "1.0")
                print("passed", version, binding)


asyncio.run(main(*sys.argv[1:]))
