"""The example notebook, with the default local model."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples/tour.ipynb"


class RecordingClient(NotebookClient):
    """Keeps every message, because a progress bar is erased when its step ends."""

    def process_message(self, msg, cell, cell_index):
        self.html += msg["content"].get("data", {}).get("text/html", "")
        return super().process_message(msg, cell, cell_index)


def test_the_notebook_runs_and_shows_tables_progress_and_a_plot(tmp_path: Path) -> None:
    client = RecordingClient(nbformat.read(NOTEBOOK, 4), resources={"metadata": {"path": tmp_path}})
    client.html = ""
    client.execute()
    for expected in "<table", "<progress", "<svg", "What is your order number?":
        assert expected in client.html
