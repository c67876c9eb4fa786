"""The rows of a statement."""

from __future__ import annotations

from . import _native

TYPE_CHECKING = False  # Importing typing would slow each start of the `colloq` program.
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    import pandas
    import polars
    import pyarrow

MAX_SHOWN_ROWS = 40
MAX_TEXT_WIDTH = 120
MAX_CELL_CHARACTERS = 2000
MAX_SHOWN_ELEMENTS = 3


class Result:
    """The last result of a script. It can be read any number of times, also after the connection is closed."""

    __module__ = "colloq"

    def __init__(self, table: _native.Table, plots: list[str]) -> None:
        self._table = table
        #: The SVG of each plot that the script drew.
        self.plots = plots

    @property
    def columns(self) -> list[str]:
        """The column names. There are none if no statement returned rows."""
        return self._table.list_column_names()

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.fetchall())

    def fetchall(self) -> list[tuple[Any, ...]]:
        """Each row as a tuple of None, int, float, str, bytes, or a list of floats for a vector."""
        return self._table.fetch_rows(len(self))

    def fetchone(self) -> tuple[Any, ...] | None:
        """The first row, or None if there is none."""
        return next(iter(self._table.fetch_rows(1)), None)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.export_stream()

    def arrow(self) -> pyarrow.Table:
        """The rows as a pyarrow table."""
        import pyarrow

        return pyarrow.table(self)

    def df(self) -> pandas.DataFrame:
        """The rows as a pandas data frame. An integer or Boolean column with a NULL gets a nullable dtype."""
        import pandas
        import pyarrow

        table = self.arrow()
        frame: pandas.DataFrame = table.to_pandas()
        # By default these become floats, which round a large id, or objects.
        for name, column in zip(table.column_names, table.columns):
            if column.null_count and (pyarrow.types.is_integer(column.type) or column.type == pyarrow.bool_()):
                nullable_type = pandas.array(column.drop_null().to_numpy()).dtype
                frame[name] = column.to_pandas(types_mapper={column.type: nullable_type}.get)
        return frame

    def pl(self) -> polars.DataFrame:
        """The rows as a Polars data frame."""
        import polars

        return polars.DataFrame(self)

    def __repr__(self) -> str:
        if not self.columns:
            return "(no result)"
        return (self._table.format_text(MAX_SHOWN_ROWS, MAX_TEXT_WIDTH) + self._describe_hidden_rows()).rstrip()

    def _repr_html_(self) -> str:
        from html import escape

        plots = "".join(f"<div>{svg}</div>" for svg in self.plots)
        if not self.columns or (plots and self.columns == ["path"]):
            return plots
        header = "".join(f"<th>{escape(name)}</th>" for name in self.columns)
        rows = "".join(f"<tr>{''.join(map(format_cell, row))}</tr>" for row in self._table.fetch_rows(MAX_SHOWN_ROWS))
        # These classes keep MathJax from typesetting the text between two dollar signs.
        table = f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>'
        return plots + table + self._describe_hidden_rows()

    def _describe_hidden_rows(self) -> str:
        return f"{len(self)} rows, the first {MAX_SHOWN_ROWS} shown" if len(self) > MAX_SHOWN_ROWS else ""


def format_cell(value: object) -> str:
    from html import escape

    if isinstance(value, str):
        text = value if len(value) <= MAX_CELL_CHARACTERS else value[:MAX_CELL_CHARACTERS] + "…"
        return f'<td style="text-align: left; white-space: pre-wrap">{escape(text)}</td>'
    if isinstance(value, float):
        text = f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
    elif isinstance(value, list):
        elements = [f"{element:.4g}" for element in value[:MAX_SHOWN_ELEMENTS]]
        text = f"[{', '.join(elements + ['…'] * (len(value) > MAX_SHOWN_ELEMENTS))}]"
    elif isinstance(value, bytes):
        text = f"{len(value)} bytes"
    else:
        text = "<i>NULL</i>" if value is None else str(value)
    return f"<td>{text}</td>"
