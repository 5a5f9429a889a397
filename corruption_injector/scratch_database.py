"""A temporary SQLite database, for indexing what may not fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from .errors import InputError


@contextmanager
def scratch_database(what: str) -> Iterator[sqlite3.Connection]:
    """Yield an empty database that is deleted afterwards. `what` names its content in an error."""
    with closing(sqlite3.connect("")) as scratch:  # an empty name means a temporary file
        try:
            yield scratch
        except sqlite3.OperationalError as error:
            raise InputError(f"Cannot index {what} in the temporary folder: {error}. Set TMPDIR.") from error
