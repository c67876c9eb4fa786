"""Bots that are functions or coroutines."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import json
import threading
import time
import traceback
import uuid
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from . import _native

#: The fields of a request that a function gets as keyword arguments, if it has parameters of these names.
OPTIONAL_PARAMETERS = ("session", "tools")
REPLY_KEYS = ("text", "content", "tool_calls")


class Bot:
    def __init__(self, function: Callable[..., object], threads: int) -> None:
        if not callable(function):
            raise TypeError(f"the bot must be a function or a coroutine function, not {type(function).__name__}")
        self._function = function
        self._parameters = list_optional_parameters(function)
        self._executor = ThreadPoolExecutor(threads) if threads != 1 else None
        self.keeps_state = any(parameter.name == "session" for parameter in self._parameters)
        # A function may close over anything, so no other registration shares its cached replies.
        self.revision = uuid.uuid4().hex

    def answer_request(self, request: _native.BotRequest, pending: set[Future[None]]) -> None:
        """Calls the function in the current context. `pending` holds the calls that go on in another thread."""
        if self._executor is None:
            self._call_function(request, pending)
        else:
            context = contextvars.copy_context()
            track_future(self._executor.submit(context.run, self._call_in_thread, request, pending), pending)

    def _call_in_thread(self, request: _native.BotRequest, pending: set[Future[None]]) -> None:
        try:
            self._call_function(request, pending)
        except BaseException as error:  # noqa: BLE001 - otherwise the statement would wait for ever
            send_failure(request, error, time.monotonic())

    def _call_function(self, request: _native.BotRequest, pending: set[Future[None]]) -> None:
        fields, start_time = json.loads(request.json), time.monotonic()
        try:
            # A run without tools leaves a default in place.
            names = [it.name for it in self._parameters if it.name in fields or it.default is it.empty]
            reply = self._function(fields["messages"], **{name: fields.get(name) for name in names})
            if inspect.isawaitable(reply):
                track_future(asyncio.run_coroutine_threadsafe(await_reply(request, reply), get_loop()), pending)
            else:
                request.send_reply(serialize_reply(reply), time.monotonic() - start_time)
        except Exception as error:  # noqa: BLE001 - it becomes the dialogue's error
            send_failure(request, error, start_time)


def list_optional_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    """Without those that a partial has bound."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return []
    bound = function.keywords if isinstance(function, functools.partial) else {}
    return [parameters[name] for name in OPTIONAL_PARAMETERS if name in parameters and name not in bound]


async def await_reply(request: _native.BotRequest, reply: Awaitable[object]) -> None:
    start_time = time.monotonic()
    try:
        request.send_reply(serialize_reply(await reply), time.monotonic() - start_time)
    except BaseException as error:  # noqa: BLE001 - otherwise the statement would wait for ever
        send_failure(request, error, start_time)


@functools.cache
def get_loop() -> asyncio.AbstractEventLoop:
    """The one loop of all coroutine bots. A notebook's own loop is blocked while a statement runs."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="colloq bots", daemon=True).start()
    return loop


def track_future(future: Future[None], pending: set[Future[None]]) -> None:
    pending.add(future)
    future.add_done_callback(pending.discard)


def send_failure(request: _native.BotRequest, error: BaseException, start_time: float) -> None:
    bot_frames = error.__traceback__ and error.__traceback__.tb_next
    details = "".join(traceback.format_exception(type(error), error, bot_frames)).rstrip()
    description = f"raised {type(error).__name__}:\n{details}"
    request.send_failure(description.encode(errors="backslashreplace").decode(), time.monotonic() - start_time)


def serialize_reply(reply: object) -> str:
    if isinstance(reply, str):
        reply = {"text": reply}
    elif isinstance(reply, list):
        reply = {"tool_calls": [convert_object(call) for call in reply]}
    message = convert_object(reply)
    if message.keys().isdisjoint(REPLY_KEYS):
        raise TypeError(f"a bot's message must have one of the keys {REPLY_KEYS}, but has {tuple(message)}")
    return json.dumps(message, default=convert_object)


def convert_object(value: object) -> dict[str, object]:
    """Takes a mapping, or a pydantic model such as a message of OpenAI's client."""
    mapping = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    if not isinstance(mapping, Mapping):
        raise TypeError(f"a bot must return text, a list of tool calls or a message, not {type(value).__name__}")
    return dict(mapping)
