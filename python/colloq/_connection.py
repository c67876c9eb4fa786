"""A connection to a database."""

from __future__ import annotations

import contextvars
import os

from . import _native
from ._convert import convert_frame, convert_parameter
from ._errors import InvalidInputError
from ._progress import REFRESH_SECONDS, ProgressDisplay
from ._result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from concurrent.futures import Future
    from typing import Protocol

    from typing_extensions import Self

    from ._bots import Bot

    class ArrowStream(Protocol):
        def __arrow_c_stream__(self) -> object: ...


#: The calls that were waiting for a bot when this context began.
OUTER_CALLS: contextvars.ContextVar[tuple[_native.Call, ...]] = contextvars.ContextVar("outer_calls", default=())


def connect(path: str | os.PathLike[str] = ":memory:", *, read_only: bool = False) -> Connection:
    """Opens the database at `path`, and creates it if need be."""
    return Connection(path, read_only=read_only)


class Connection:
    """An open database. Threads may share it; their statements then run one at a time."""

    __module__ = "colloq"

    def __init__(self, path: str | os.PathLike[str] = ":memory:", *, read_only: bool = False) -> None:
        self._native = _native.Connection(path, read_only)
        self._bots: dict[str, Bot] = {}
        self._running_calls: set[_native.Call] = set()

    def sql(self, script: str, /, **parameters: object) -> Result:
        """Runs one or more statements, and returns the last result. Each keyword argument binds a `:name`.

        Raises a subclass of `colloq.Error` at the first statement that fails.
        """
        __tracebackhide__ = True
        self._require_idle()
        values = {name: convert_parameter(value) for name, value in parameters.items()}
        bots = {provider: (bot.revision, bot.keeps_state) for provider, bot in self._bots.items()}
        return self._wait_for_result(self._native.start_script(script, values, bots))

    def register(self, name: str, frame: ArrowStream) -> None:
        """Makes `frame`, such as a pandas or Polars data frame, a read-only table of this connection.

        It replaces any frame that was registered as `name`. `DROP VIEW name` removes it.
        """
        self._require_idle()
        self._wait_for_result(self._native.start_registration(name, convert_frame(frame)))

    def register_bot(self, provider: str, function: Callable[..., object], *, threads: int = 1) -> None:
        """Makes `function` answer for every model of `provider`, as in `target => 'shop:bot'`.

        It gets the dialogue as a list of OpenAI messages, and `session` and `tools` if it has such parameters. It
        returns text, a list of tool calls, or a message with both. A coroutine function answers several dialogues
        at once. A plain one runs on the thread that called `sql`, unless `threads` is above 1.
        """
        from ._bots import Bot

        if not provider or ":" in provider or provider.lower() == "local":
            raise InvalidInputError(f"provider must be a name with no colon, other than 'local'; got {provider!r}")
        self._bots[provider.lower()] = Bot(function, threads)

    def close(self) -> None:
        """Closes the database, and rolls back any open transaction. Results stay readable."""
        self._require_idle()
        self._wait_for_result(self._native.start_closing())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_idle(self) -> None:
        if not self._running_calls.isdisjoint(OUTER_CALLS.get()):
            raise InvalidInputError("a bot cannot use the connection that is calling it; open another for it")

    def _wait_for_result(self, call: _native.Call) -> Result:
        __tracebackhide__ = True
        display, is_running = ProgressDisplay(), True
        pending: set[Future[None]] = set()
        token = OUTER_CALLS.set((*OUTER_CALLS.get(), call))
        try:
            self._running_calls.add(call)
            while is_running:
                is_running, event = call.poll_event(REFRESH_SECONDS / 4)
                if isinstance(event, str):
                    display.show_note(event)
                elif event is not None:
                    self._bots[event.provider].answer_request(event, pending)
                display.refresh(call)
        except BaseException:
            call.cancel_statement()
            raise
        finally:
            OUTER_CALLS.reset(token)
            self._running_calls.discard(call)
            display.clear()
            for future in pending.copy():
                future.cancel()
        table, plots, error = call.take_result()
        result = Result(table, plots)
        if error is not None:
            error.result = result if result.columns else None
            raise error
        return result
