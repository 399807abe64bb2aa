"""A checkpoint's file: named sets of arrays in SQLite, which makes each save atomic and keeps other writers out."""

import contextlib
import errno
import sqlite3
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import safetensors.numpy

from jaxbandit.core.errors import BanditError, CheckpointError

FILE_NAME = "checkpoint.sqlite"
#: Raised whenever the layout changes. Every earlier one must go on opening.
FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(b"jxbd")
_PIECE_BYTES = 2**28  # SQLite takes no value above 1 GB

Arrays: TypeAlias = Mapping[str, np.ndarray]


def packed(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


unpacked = safetensors.numpy.load


def _checksum(name: str, piece: int, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(f"{name} {piece}".encode()))


def _lack_of_locks(folder: Path) -> str | None:
    """SQLite takes a file system without locks for a failing disk, or for another writer."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.strerror if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP) else None
    return None


class Store:
    """Holds the folder's lock until it is closed, or its process dies."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        with self._explained():
            folder.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self.path, timeout=0, isolation_level=None)
        try:
            with self._explained():
                self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        run = self._connection.execute
        run("PRAGMA locking_mode = EXCLUSIVE")
        run("PRAGMA trusted_schema = OFF")
        run("BEGIN EXCLUSIVE")
        application, version = (run(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version"))
        if not (application or version or run("SELECT * FROM sqlite_schema").fetchone()):
            run(f"PRAGMA application_id = {_APPLICATION}")
            run(f"PRAGMA user_version = {FORMAT_VERSION}")
            run(
                "CREATE TABLE pieces (name TEXT, piece INTEGER, checksum INTEGER, data BLOB, PRIMARY KEY (name, piece))"
            )
        elif application != _APPLICATION:
            raise CheckpointError(f"{self.path} is not a jaxbandit checkpoint", "damaged")
        elif not 1 <= version <= FORMAT_VERSION:
            raise CheckpointError(
                f"{self.path} has format {version}, and this jaxbandit reads up to {FORMAT_VERSION}; upgrade it",
                "newer",
            )
        elif (verdict := run("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise self.damaged(" ".join(verdict.split()))
        run("COMMIT")

    def close(self) -> None:
        self._connection.close()

    def damaged(self, cause: object) -> CheckpointError:
        return CheckpointError(
            f"{self.path} is damaged ({cause}); restore a copy, or delete it to start again", "damaged"
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CheckpointError(
                f"cannot keep a checkpoint in {self.path.parent}: {error.strerror}", "unwritable"
            ) from error
        except (sqlite3.Error, UnicodeDecodeError) as error:
            kind = getattr(error, "sqlite_errorname", "")
            if kind.startswith(("SQLITE_BUSY", "SQLITE_IOERR", "SQLITE_PERM")) and (
                cause := _lack_of_locks(self.path.parent)
            ):
                raise CheckpointError(
                    f"cannot keep a checkpoint in {self.path.parent}, whose file system has no locks ({cause}). Name a "
                    "folder on another, with checkpoint= or --checkpoint, or do without, with --no-checkpoint",
                    "unlockable",
                ) from error
            if kind.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise CheckpointError(f"another simulation is using {self.path.parent}", "busy") from None
            if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")):
                advice = "What was saved before is kept, so free some space or allow writing, and run it again"
                raise CheckpointError(f"cannot write {self.path}: {error}. {advice}", "unwritable") from error
            raise self.damaged(error) from error

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Put any failure to make sense of the contents down to damage."""
        try:
            yield
        except BanditError:
            raise
        except (LookupError, ValueError, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise self.damaged(f"{type(error).__name__}: {error}") from error

    def read(self, prefix: str) -> dict[str, Arrays]:
        """Return all whose names start with `prefix`, by the rest of their names."""
        pieces: dict[str, list[bytes]] = {}
        query = "SELECT name, piece, checksum, data FROM pieces WHERE name >= ? AND name < ? ORDER BY name, piece"
        with self.reading(), self._explained():
            for name, piece, checksum, data in self._connection.execute(query, (prefix, prefix + "~")):
                if checksum != _checksum(name, piece, data):
                    raise self.damaged("a checksum does not match")
                pieces.setdefault(name.removeprefix(prefix), []).append(data)
            return {name: unpacked(b"".join(parts)) for name, parts in pieces.items()}

    def names(self) -> list[str]:
        with self._explained():
            return [str(name) for (name,) in self._connection.execute("SELECT name FROM pieces WHERE piece = 0")]

    def write(self, changes: Mapping[str, Arrays | None]) -> None:
        """Make all of the changes or none. None deletes."""
        with self._explained(), self._connection as connection:
            connection.execute("BEGIN")
            connection.executemany("DELETE FROM pieces WHERE name = ?", zip(changes))
            for name, arrays in changes.items():
                data = memoryview(b"" if arrays is None else packed(arrays))
                for piece, start in enumerate(range(0, len(data), _PIECE_BYTES)):
                    part = data[start : start + _PIECE_BYTES]
                    row = name, piece, _checksum(name, piece, part), part  # type: ignore[arg-type]
                    connection.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", row)
