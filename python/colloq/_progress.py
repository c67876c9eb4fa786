"""Notes and progress bars, in a notebook or on a terminal."""

from __future__ import annotations

import sys
import time

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: A statement that takes less time than this shows no progress.
REFRESH_SECONDS = 0.25
CLEAR_LINE = "\r\x1b[K"


def is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressDisplay:
    def __init__(self) -> None:
        self._refresh_time = time.monotonic()
        self._steps: list[tuple[str, int, int]] = []
        self._notebook_output: Any = None

    def show_note(self, text: str) -> None:
        if self._notebook_output is None:
            self.clear()
        print(text, file=sys.stderr, flush=True)

    def refresh(self, call: _native.Call) -> None:
        if time.monotonic() - self._refresh_time >= REFRESH_SECONDS:
            self._refresh_time = time.monotonic()
            self._draw_steps(call.list_steps())

    def clear(self) -> None:
        self._draw_steps([])

    def _draw_steps(self, steps: list[tuple[str, int, int]]) -> None:
        if steps == self._steps:
            return
        self._steps = steps
        if is_in_notebook():
            self._draw_html()
        elif sys.stderr is not None and sys.stderr.isatty():
            line = "".join(f"{label} {position}/{total}" for label, position, total in steps[-1:])
            print(CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    def _draw_html(self) -> None:
        from html import escape

        html = "".join(
            f'<div><progress value="{position}" max="{total}"></progress> {escape(label)} {position}/{total}</div>'
            for label, position, total in self._steps
        )
        data = {"text/html": html, "text/plain": ""}
        if self._notebook_output is None:
            self._notebook_output = sys.modules["IPython.display"].display(data, raw=True, display_id=True)
        else:
            self._notebook_output.update(data, raw=True)
