"""The ``jaxbandit`` command."""

from jaxbandit.cli.commands import main

__all__ = ["main"]
