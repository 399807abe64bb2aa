"""Writes a file whole or not at all, and never over other contents by mistake."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxbandit.core.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a place to write to. What is there then becomes `path` in one step, so no failure leaves half a file."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".jaxbandit-") as folder:
            yield Path(folder, path.name)
            with Path(folder, path.name).open("r+b") as draft:
                os.fsync(draft.fileno())  # a network's file system may only now find that it is full
            Path(folder, path.name).replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def write_file(path: Path, contents: bytes | memoryview, overwrite: bool) -> None:
    with replacing(path) as draft:
        if path.exists() and not overwrite and path.read_bytes() != contents:
            raise InputError(f"{path} exists and holds something else; choose another name, or pass overwrite=True")
        draft.write_bytes(contents)
