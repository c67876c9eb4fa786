"""The exceptions. The native module raises them by name."""

from __future__ import annotations

from ._result import Result


class Error(Exception):
    """A statement failed. What the statements before it did is kept."""

    __module__ = "colloq"
    #: The last rows that the script gave before it failed, such as the findings of `check_regression`.
    result: Result | None = None

    def __reduce__(self) -> tuple[type[Error], tuple[object, ...]]:
        # A result cannot be pickled, and a process pool pickles its workers' exceptions.
        return type(self), self.args


class InvalidInputError(Error, ValueError):
    """An argument, a file or a table cannot be used as it is."""

    __module__ = "colloq"


class UnknownNameError(Error, LookupError):
    """No corpus, lexicon, command or argument has the name."""

    __module__ = "colloq"


class FileError(Error, OSError):
    """A file could not be read or written."""

    __module__ = "colloq"


class SqlError(Error):
    """SQLite refused a statement."""

    __module__ = "colloq"


class ModelError(Error):
    """A model or a bot could not be loaded, reached or run."""

    __module__ = "colloq"


class InterruptError(Error):
    """Another thread stopped the statement, by Ctrl-C or `interrupt_statements`."""

    __module__ = "colloq"


class RegressionError(Error, AssertionError):
    """`check_regression` found the candidate worse than the baseline."""

    __module__ = "colloq"


class InconclusiveError(Error, AssertionError):
    """`check_regression` could not show that the candidate is no worse."""

    __module__ = "colloq"
