from collections.abc import Iterator

import pytest

import colloq


@pytest.fixture
def db() -> Iterator[colloq.Connection]:
    with colloq.connect() as connection:
        yield connection
