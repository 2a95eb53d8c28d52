"""Combines the checkpoint, its configuration and the user's arguments, and reports what is still unknown."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._arrays import Array
from ..._errors import ArgumentError
from ..._model.metadata import Signal
from ..source import Training
from ..torch_file.checks import RefusalError, listed, shown
from ..torch_file.saved import is_tensor, shape_of
from . import arguments
from .actor import ACTIVATIONS, Actor, canonical, output_width
from .config import Config, find_config
from .contents import Contents, is_outside_actor

USE_FROM_TORCH = "load it into its module with PyTorch, and pass what computes the action to hd.from_torch"
GIVE_CONFIG = "pass the run's configuration as config= (--config)"
_OTHER_RUN = "if it is from another run, move it away, or pass the right one as config= (--config)"


class Run:
    def __init__(self, contents: Contents, given: Training, path: str | None) -> None:
        self.contents, self.path, self.bounds = contents, path, given.action_bounds
        self.notes: list[str] = []
        self.inputs: list[Signal] = []
        """Only if there are several."""
        self.is_float64 = False
        self._given, self._config = given, Config()
        self._hidden = _checked("activation", given.activation, ACTIVATIONS)
        self._output = _checked("output_activation", given.output_activation, (*ACTIVATIONS, "argmax"))
        self._questions: dict[str, str] = {}
        self._framework: str | None = None
        self._layers = [
            f"{name.removesuffix('.weight')} ({shape[1]} -> {shape[0]})"
            for name, value in contents.left.items()
            if "weight" in name and is_tensor(value) and not is_outside_actor(name)
            if len(shape := shape_of(value, f"the tensor {shown(name)}")) == 2
        ]

    @property
    def is_asking(self) -> bool:
        return "output_activation" in self._questions

    def configure(self, framework: str, section: Callable[[Config], Config]) -> Config:
        self._framework, self._config = framework, find_config(self._given.config, self.path, section)
        return self._config

    def activation(self, setting: Config | None = None) -> str:
        """Return the hidden layers' activation. If it is unknown, `finish` will ask the user for it."""
        if setting:
            return self.settled("activation", known(setting), str(setting))
        recorded = arguments.activations(self.contents)
        if self._hidden not in recorded.values():
            for name, value in recorded.items():
                self.settled("activation", value, f"its entry {shown(name)}")
        if self._hidden is None:
            self._questions["activation"] = (
                'activation= (--activation) for the hidden layers, such as "elu", "relu" or "tanh"'
            )
        return self._hidden or "identity"

    def output_activation(self, layer: str, setting: Config | None = None, hint: str = "") -> str:
        if setting:
            return self.settled("output_activation", known(setting), str(setting))
        if self._output is None:
            if self.contents.modules_after(layer):
                hint = f" (a module without weights follows {shown(layer)})"
            self._questions["output_activation"] = (
                'output_activation= (--output-activation) for the last layer: "identity" if it has none, '
                f'"tanh" and so on, or "argmax" for a discrete action{hint}'
            )
        return self._output or "identity"

    def settled(self, argument: str, value: str, origin: str) -> str:
        """Return a value that the file determines. Raise if the user has given a different one."""
        given = self._hidden if argument == "activation" else self._output
        if given not in (None, value):
            raise RefusalError(f'{argument}="{given}" contradicts {origin}, by which it is "{value}"')
        return value

    def check_widths(self, layers: Sequence[str], settings: Sequence[Config], origin: Config) -> None:
        """A configuration of another run would give the wrong activations."""
        widths = [output_width(self.contents, layer) for layer in layers]
        stated = [setting.number() for setting in settings]
        # rsl_rl writes -1 for the width of the input.
        if len(stated) != len(widths) or any(s not in (w, -1) for s, w in zip(stated, widths, strict=True)):
            raise origin.refusal(
                f"does not match the checkpoint's layers of {listed(map(str, widths)) or 'no'} units; "
                + _OTHER_RUN
            )

    def check_part(self, part: str, present: bool, setting: Config, stated: bool | None = None) -> None:
        """`stated` is whether the configuration has the part, if `setting` is not a flag for it."""
        if stated is None:
            stated = setting.flag(present)
        if stated != present:
            raise setting.refusal(
                f"does not match the checkpoint, which has {'a' if present else 'no'} {part}; {_OTHER_RUN}"
            )

    def assume(self, defaults: str) -> None:
        if not self._config:
            self.notes.append(
                f"no configuration was found, so the model has {self._framework}'s defaults: {defaults}. "
                f"If the run changed them, {GIVE_CONFIG}"
            )

    def unsupported(self, cause: str) -> RefusalError:
        return RefusalError(f"{cause}; {USE_FROM_TORCH}. {self.found()}")

    def found(self) -> str:
        return f"The layers found: {listed(self._layers) or 'none'}"

    def finish(self, actor: Actor) -> None:
        if unused := [name for name in self.contents.left if not is_outside_actor(name)]:
            raise RefusalError(
                f"these entries may act on the action, as a normaliser does, and the file does not say how: "
                f"{listed(unused)}. If they do, {USE_FROM_TORCH}. If not, save the file without them"
            )
        if self._given.config is not None and self._framework is None:
            raise RefusalError("config= is for rsl_rl, rl_games, skrl and Sample Factory, and none wrote it")
        if self._questions:
            other = f", or {GIVE_CONFIG}" if self._framework and not self._config else ""
            kind = f"this {self._framework} checkpoint" if self._framework else "a state dict"
            questions = ", and ".join(self._questions.values())
            raise RefusalError(
                f"{kind} does not record its activations. Pass {questions}{other}. {self.found()}"
            )
        if self.bounds is not None:
            actor.clip(*self.action_bounds(actor))
        matrices = (value for name, value in actor.parameters.items() if name.endswith("weights"))
        self.is_float64 = any(matrix.dtype == np.float64 for matrix in matrices)

    def action_bounds(self, actor: Actor) -> tuple[Array, Array]:
        """Return the user's bounds, once. If no reader takes them, `finish` clips the actions to them."""
        assert self.bounds is not None
        (low, high), self.bounds = self.bounds, None
        if actor.is_discrete:
            raise RefusalError("action_bounds= is for continuous actions, and its action is discrete")
        if low.size not in (1, actor.width):
            raise RefusalError(f"action_bounds= has {low.size} values, but it has {actor.width} actions")
        return low, high


def known(setting: Config) -> str:
    if (name := canonical(setting.text("identity"))) not in ACTIVATIONS:
        raise setting.refusal(f"is {shown(name)}, which is not supported; {USE_FROM_TORCH}")
    return name


def _checked(argument: str, value: object, options: Sequence[str]) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or canonical(value) not in options:
        raise ArgumentError(f"{argument}: expected one of {', '.join(options)}, got {value!r}")
    return canonical(value)
