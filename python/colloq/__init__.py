"""SQL for dialogue: load real conversations, simulate the people in them, and test a bot with them.

>>> import colloq
>>> db = colloq.connect()
>>> db.sql("SELECT word_count(:text)", text="It's fine").fetchall()
[(2,)]
"""

from ._connection import Connection, connect
from ._errors import (
    Error,
    FileError,
    InconclusiveError,
    InterruptError,
    InvalidInputError,
    ModelError,
    RegressionError,
    SqlError,
    UnknownNameError,
)
from ._native import __version__, interrupt_statements
from ._result import Result

__all__ = [
    "Connection",
    "Error",
    "FileError",
    "InconclusiveError",
    "InterruptError",
    "InvalidInputError",
    "ModelError",
    "RegressionError",
    "Result",
    "SqlError",
    "UnknownNameError",
    "__version__",
    "connect",
    "interrupt_statements",
]
