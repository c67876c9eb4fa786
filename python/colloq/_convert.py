"""Parameters and data frames, in the forms that the native module takes."""

from __future__ import annotations

import datetime
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def convert_parameter(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if getattr(value, "shape", None) == ():  # A scalar of NumPy.
        # Its `item` would be a count of nanoseconds.
        value = (value.astype("datetime64[us]") if "datetime64[ns]" == value.dtype else value).item()
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return value.astimezone(datetime.timezone.utc).isoformat(timespec="microseconds").replace("+00:00", "Z")
    return value.isoformat() if isinstance(value, datetime.date) else value


def convert_frame(frame: Any) -> object:
    """Returns the capsule of its Arrow stream."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    is_series = any(isinstance(frame, library.Series) for library in (pandas, polars) if library)
    if is_series or not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            f"frame must be a table with __arrow_c_stream__, not {type(frame).__name__};"
            " call .to_frame() on a Series, or .collect() on a LazyFrame"
        )
    if pandas and isinstance(frame, pandas.DataFrame):
        # pandas exports an index as a column unless it is a range, so the columns would depend on its values.
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pandas.PeriodDtype):
                frame[name] = frame[name].dt.start_time
    elif polars and isinstance(frame, polars.DataFrame):
        # Polars exports this type with a buffer that Arrow's specification forbids.
        frame = frame.cast({polars.Null: polars.String})
        # Arrow has no integers of 128 bits.
        wide_names = [name for name, dtype in frame.schema.items() if str(dtype).endswith("Int128")]
        frame = frame.cast(dict.fromkeys(wide_names, polars.Decimal(38, 0)))
    return frame.__arrow_c_stream__()
