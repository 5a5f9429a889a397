"""rosbags puts paths into SQLite URIs unescaped, so it would open the wrong file for `run#1`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

URI_CHARACTERS = "?#%"


@contextmanager
def uri_safe(path: Path) -> Iterator[Path]:
    """`path`, or a link to it under a harmless name."""
    if not set(URI_CHARACTERS) & set(str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "bag" if path.is_dir() else f"bag{path.suffix}")
        link.symlink_to(path.resolve())
        yield link
