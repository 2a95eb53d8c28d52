"""The result of lowering, and how its arrays relate to the source's."""

from dataclasses import dataclass

from ..._model.model import Model


@dataclass(frozen=True)
class Output:
    value: str
    """Its name among the program's outputs."""
    name: str
    """As the user knows it."""
    last_step: bool
    """The source gives only the last step of a sequence, and the model all of them."""
    batch_first: bool
    """The source gives [batch, time, ...]."""
    discrete: bool
    """It holds indices."""


@dataclass(frozen=True)
class Interface:
    notes: list[str]
    inputs: list[str]
    """The program's inputs that the model takes, in order."""
    used: set[str]
    """The program's inputs that the outputs depend on, state included."""
    outputs: list[Output]
    state_outputs: set[str]
    state: list[tuple[str, str]]
    """Each used state input with the output that continues it, or with "" if there is none."""
    shapes: dict[str, tuple[int, ...]]
    """A valid shape for each of the program's inputs, with numbers for the free sizes."""
    time_axis: int | None
    """The time axis of the source's inputs, or None if they have none."""
    batch_axis: int | None
    recurrent: bool
    classes: int | None
    """If inputs are indices, they must be below this."""
    has_domain: bool
    """It takes a logarithm or a root, so some inputs may give NaN."""
    forgets: bool
    """The source returns the state after one step, and has no input to take it back."""
    half: bool
    """The source computes in float16."""

    @property
    def values(self) -> list[str]:
        return [output.value for output in self.outputs]


@dataclass(frozen=True)
class Lowered(Interface):
    model: Model
