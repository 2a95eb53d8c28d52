"""Reads TorchScript and .pt2 files without torch, and without executing their code.

Either kind is a graph of torch's operations, which we follow in numpy. That gives the same record of a run
as `from_torch` makes of a module, and `torch_in` translates it.
"""

from ..._errors import ArgumentError, Error
from ..lowering.refusal import NodeError
from ..program import ChoiceError, UnsupportedError
from ..source import MAX_BYTES, Choices, Imported, Placement, Source, printable
from ..torch_file.checks import RefusalError, shown
from ..torch_file.zips import Zip
from .convert import convert
from .exported import Exported
from .script import Script
from .tensors import INVALID


def read(source: Source, kind: str, placement: Placement, choices: Choices) -> Imported:
    """`kind` is "torchscript" or "pt2"."""
    try:
        archive = Zip(source.stream, "the archive", MAX_BYTES)
        return convert(Script(archive) if kind == "torchscript" else Exported(archive), placement, choices)
    except ChoiceError as error:
        raise ArgumentError(f"cannot load {source.name}: {printable(str(error))}") from None
    except UnsupportedError as error:
        raise source.error(printable("; ".join(dict.fromkeys(error.problems)))) from None
    except (RefusalError, NodeError) as error:
        raise source.error(printable(str(error)[:2000])) from None
    except RecursionError:
        raise source.error("it is nested too deeply") from None
    except Error:
        raise
    except INVALID as error:  # The file chooses the type of every value in its pickles and its JSON.
        cause = shown(f"{type(error).__name__}: {error}")
        raise source.error(f"it is damaged, or in a layout that is not supported ({cause})") from error
