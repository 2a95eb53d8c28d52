"""The optimizers. Their settings are sent to the core under the field names of its option structs."""

import json
from typing import Any, Self

from .._bridge import File, control, core, create, native, request
from .._bridge.buffers import Buffer, written
from .._bridge.imports import importing
from .._checks import flag, real
from .._errors import ArgumentError, own_memory_errors
from .._formats.sink import save
from .._model.model import Model, model_handle
from .selectors import Selector, selection


class _Default(float):
    """Marks a default value. A loaded file may override it, but not the same value given by the user."""


_ZERO, _ONE, _EPS, _BETAS = _Default(0), _Default(1), _Default(1e-8), (_Default(0.9), _Default(0.999))


class Optimizer:
    """The base class of `Adam` and `SGD`.

    Both accept these arguments:

    - `model`: the model to train, which must have capability "gradient".
    - `lr`: the learning rate.
    - `update`: a selector for the parameters to train. The others and their moments do not change. A batch
      normalisation that is not selected uses its running statistics, and does not update them.
    - `decay`: a selector for the trained parameters to which `weight_decay` applies.
    - `clip_norm`: scale the gradient of the trained parameters down to at most this L2 norm.
    - `clip_value`: after that, clamp each element of the gradient to ± this value.
    """

    # With slots, assigning to another attribute raises instead of silently having no effect.
    __slots__ = ("_handle", "_model", "_update")

    def __init__(self) -> None:
        raise ArgumentError("make an optimizer with Adam(model) or SGD(model)")

    def _start(
        self,
        kind: str,
        model: Model,
        settings: dict[str, Any],
        update: Selector | None,
        decay: Selector | None,
    ) -> None:
        handle, chosen = model_handle(model), _selectors(update=update, decay=decay)
        self._model, self._update = model, update
        self._handle = create(core.NewOptimizer, handle, kind, request(**settings), chosen, parent=handle)[0]

    def _mark_explicit(self, **settings: object) -> None:
        """Tell the core which settings the user gave explicitly. Their names are those in saved files."""
        stated = [name for name, value in settings.items() if type(value) is not _Default]
        control(core.StateSettings, self._handle, json.dumps(stated))

    def _choices(self) -> Any:
        return json.loads(control(core.Choices, self._handle))

    def step(self) -> None:
        """Update the parameters from their gradients. This does not clear the gradients.

        Raises:
            NotFiniteError: a gradient is NaN or infinite. Nothing has been changed.
        """
        native.run(native.OPTIMIZER_STEP, self._model._long_update, self._handle)

    @property
    def lr(self) -> float:
        """The learning rate, which may be set between steps."""
        return float(control(core.LR, self._handle))

    @lr.setter
    def lr(self, value: float) -> None:
        control(core.SetLR, self._handle, real("lr", value))

    @property
    def update(self) -> Selector | None:
        """The selector for the parameters to train, which may be set between steps.

        A parameter that is selected again resumes with the moments that it had when it was left out.
        """
        return self._update

    @update.setter
    def update(self, selector: Selector | None) -> None:
        control(core.SetUpdate, self._handle, _selectors(update=selector))
        self._update = selector

    def reset(self) -> None:
        """Clear the moments and the step counts. The settings stay the same."""
        control(core.ResetOptimizer, self._handle)

    def save(self, file: File) -> None:
        """Save the moments, step counts, learning rate and settings.

        Args:
            file: a path or a binary file object. If saving fails, an existing file at the path is unchanged.
        """
        save(file, core.SaveOptimizer, self._handle, 2 * self._model._bytes)

    @own_memory_errors()
    def load(self, file: File, *, keep_settings: bool = False) -> None:
        """Restore the state that `save` wrote.

        Settings that you did not pass to the constructor are taken from the file. The file is refused if it
        contradicts one that you did pass, or if it was saved while `update` selected other parameters.

        Args:
            file: a path or a binary file object.
            keep_settings: load only the moments, step counts and learning rate, to continue training with
                this optimizer's own settings.
        """
        with importing():
            from .._formats.source import opened

        with opened(file) as source:
            fields = source.location()
            if flag("keep_settings", keep_settings):
                fields = {"bytes": Buffer(source.read()), "label": source.name, "keep_settings": True}
            control(core.LoadOptimizer, self._handle, request(**fields))

    def __getstate__(self) -> dict[str, Any]:
        return {**self._choices(), "model": self._model, "update": self._update, "state": self._saved()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles with an optimizer file of version 1 store the settings and the decay selector separately.
        self._start(
            state["kind"], state["model"], state.get("settings", {}), state["update"], state.get("decay")
        )
        self._restore(state["state"])
        self._mark_explicit(**state.get("stated", {}))

    @own_memory_errors()
    def _saved(self) -> bytes:
        return written(core.SaveOptimizer, self._handle, 2 * self._model._bytes)[0]

    def _restore(self, saved: bytes) -> None:
        control(core.LoadOptimizer, self._handle, request(bytes=Buffer(saved)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(lr={self.lr})"


def _selectors(**selectors: Selector | None) -> str:
    return request(**{name: selection(s) for name, s in selectors.items() if s is not None})


def _common(
    lr: float, weight_decay: float, clip_norm: float | None, clip_value: float | None
) -> dict[str, Any]:
    return {
        "LR": real("lr", lr),
        "WeightDecay": real("weight_decay", weight_decay),
        "ClipNorm": 0 if clip_norm is None else real("clip_norm", clip_norm, positive=True),
        "ClipValue": 0 if clip_value is None else real("clip_value", clip_value, positive=True),
    }


def _moments(betas: tuple[float, float], eps: float, eps_sqrt: float) -> dict[str, Any]:
    if not isinstance(betas, tuple | list) or len(betas) != 2:
        raise ArgumentError(f"betas: expected two numbers, got {betas!r}")
    return {
        "Beta1": real("betas", betas[0]),
        "Beta2": real("betas", betas[1]),
        "Epsilon": real("eps", eps),
        "EpsilonSqrt": real("eps_sqrt", eps_sqrt),
    }


class Adam(Optimizer):
    """The Adam optimizer, with decoupled weight decay as in AdamW. The defaults match PyTorch's Adam.

    With the gradient g and the step count t, which starts at 1::

        m ← β₁m + (1-β₁)g        v ← β₂v + (1-β₂)g²
        θ ← (1 - lr·weight_decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), eps_sqrt) + eps)

    `Optimizer` describes the arguments that are not listed here.

    Args:
        betas: β₁ and β₂, the decay rates of the two moments.
        eps: added to the denominator.
        eps_sqrt: a lower bound on the value under the square root.
        weight_decay: the strength of the weight decay.
    """

    __slots__ = ()

    def __init__(
        self,
        model: Model,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = _BETAS,
        eps: float = _EPS,
        eps_sqrt: float = _ZERO,
        weight_decay: float = _ZERO,
        update: Selector | None = None,
        decay: Selector | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        settings = _common(lr, weight_decay, clip_norm, clip_value) | _moments(betas, eps, eps_sqrt)
        self._start("adam", model, settings, update, decay)
        self._mark_explicit(
            beta1=betas[0], beta2=betas[1], eps=eps, eps_sqrt=eps_sqrt, weight_decay=weight_decay
        )

    @classmethod
    def rltools(
        cls,
        model: Model,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = _BETAS,
        bias_lr_factor: float = _ONE,
        weight_decay: float = _ZERO,
        weight_decay_input: float = _ZERO,
        weight_decay_output: float = _ZERO,
        update: Selector | None = None,
        decay: Selector | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> Self:
        """Create the variant of Adam that RLtools uses, in which eps = eps_sqrt = 1e-7.

        Only weights decay, by ½·λ·θ at each step, regardless of the learning rate. The arguments that are
        not listed here are as for `Adam`.

        Args:
            bias_lr_factor: the factor on the learning rate for biases.
            weight_decay: λ for all layers but the following two.
            weight_decay_input: λ for the first layer of an `MLP`.
            weight_decay_output: λ for the last layer of an `MLP`.
        """
        settings = _common(lr, 0.0, clip_norm, clip_value) | _moments(betas, 1e-7, 1e-7)
        settings["BiasLRFactor"] = real("bias_lr_factor", bias_lr_factor, positive=True)
        settings["GroupDecay"] = [
            real("weight_decay", weight_decay),
            real("weight_decay_input", weight_decay_input),
            real("weight_decay_output", weight_decay_output),
        ]
        optimizer = object.__new__(cls)
        optimizer._start("adam", model, settings, update, decay)
        optimizer._mark_explicit(beta1=betas[0], beta2=betas[1], bias_lr_factor=bias_lr_factor)
        optimizer._mark_explicit(
            weight_decay_normal=weight_decay,
            weight_decay_input=weight_decay_input,
            weight_decay_output=weight_decay_output,
        )
        return optimizer


class SGD(Optimizer):
    """Stochastic gradient descent with optional momentum, as in PyTorch.

    With the gradient g::

        g ← g + weight_decay·θ     v ← momentum·v + g     θ ← θ - lr·(momentum·v + g if nesterov else v)

    `Optimizer` describes the arguments that are not listed here.

    Args:
        momentum: the decay rate of the velocity v.
        nesterov: use Nesterov momentum.
        weight_decay: the strength of the L2 penalty.
    """

    __slots__ = ()

    def __init__(
        self,
        model: Model,
        lr: float = 1e-3,
        *,
        momentum: float = _ZERO,
        nesterov: bool = False,
        weight_decay: float = _ZERO,
        update: Selector | None = None,
        decay: Selector | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        settings = _common(lr, weight_decay, clip_norm, clip_value)
        settings |= {"Momentum": real("momentum", momentum), "Nesterov": flag("nesterov", nesterov)}
        self._start("sgd", model, settings, update, decay)
        self._mark_explicit(momentum=momentum, weight_decay=weight_decay)
