"""The result of lowering, and how its arrays relate to the source's."""

from dataclasses import dataclass

from ..._model.model import Model


@dataclass(frozen=True)
class Interface:
    notes: list[str]
    inputs: list[str]
    """The program's inputs that the model takes, in order."""
    used: set[str]
    """The program's inputs that the output depends on, state included."""
    output: str
    state_outputs: set[str]
    state: list[tuple[str, str]]
    """Each used state input with the output that continues it, or with "" if there is none."""
    shapes: dict[str, tuple[int, ...]]
    """A valid shape for each of the program's inputs, with numbers for the free sizes."""
    time_axis: int | None
    """Of the source's inputs. None if they have no such axis."""
    batch_axis: int | None
    recurrent: bool
    last_step: bool
    """The source gives only the last step of a sequence, and the model all of them."""
    output_batch_first: bool
    """The source's output is [batch, time, ...]."""
    classes: int | None
    """If inputs are indices, they must be below this."""
    discrete: bool
    """The output holds indices."""
    forgets: bool
    """The source returns the state after one step, and has no input to take it back."""
    half: bool
    """The source computes in float16."""


@dataclass(frozen=True)
class Lowered(Interface):
    model: Model
