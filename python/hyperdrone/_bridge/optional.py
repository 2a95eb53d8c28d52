"""Imports the packages that only some features need."""

import importlib
from types import ModuleType

from .._errors import MissingPackageError
from .imports import importing, precede_logging


def need(package: str, purpose: str) -> ModuleType:
    """Import an optional package, or raise an error that says how to install it.

    `purpose` completes the message, as in "to read ONNX files".
    """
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
