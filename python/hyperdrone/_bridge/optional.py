"""Imports the packages that only some features need."""

import importlib
from types import ModuleType

from .._errors import MissingPackageError
from .imports import importing, precede_logging


def need(package: str, purpose: str) -> ModuleType:
    """Import a package, or say how to get it. purpose reads like "to read ONNX files"."""
    precede_logging()
    try:
        with importing():
            return importlib.import_module(package)
    except ImportError as error:
        name = package.partition(".")[0]
        cause = "" if error.name == name else f" (importing it failed: {error})"
        raise MissingPackageError(
            f"the package {name} is needed {purpose}: pip install {name}{cause}"
        ) from None
