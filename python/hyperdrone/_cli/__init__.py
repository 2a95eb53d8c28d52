"""The `hyperdrone` command."""

from .main import main

__all__ = ["main"]
