"""Finds experiment files, and reads their TOML."""

import os
import tomllib
from pathlib import Path
from typing import Any

from jaxbandit.core.errors import InputError, unknown_name

#: It runs like a named experiment, but is no simulation, and has no file.
GRADIENT_CHECK = "gradient-check"


def named() -> dict[str, Path]:
    paths = {path.stem: path for path in (Path(__file__).parents[1] / "experiments").glob("*.toml")}
    return dict(sorted({**paths, "figure-2.6": paths["parameter-study"]}.items()))


def locate(experiment: str) -> Path:
    """Return the file for a path, or else for a name."""
    path = Path(os.path.expanduser(experiment))
    if os.path.exists(path) and not path.is_dir():
        return path
    if experiment in named():
        return named()[experiment]
    if path.suffix.lower() == ".toml" or len(path.parts) > 1:
        raise InputError(f"cannot read {path}: there is no such file")
    raise InputError(
        unknown_name("experiment", experiment, [*named(), GRADIENT_CHECK, *map(str, Path().glob("*.toml"))])
    )


def read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires; save it with that encoding") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
