"""The optimizers. Their settings travel to the core under the names of its options' fields."""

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


class _Usual(float):
    """A default. A file may overrule it, but not the same number from the user."""


_ZERO, _ONE, _EPS, _BETAS = _Usual(0), _Usual(1), _Usual(1e-8), (_Usual(0.9), _Usual(0.999))


class Optimizer:
    """What `Adam` and `SGD` share. Both take these:

    Args:
        model: a model of capability "gradient".
        update: a selector for the parameters to change; the others and their moments stay as they are.
            A batch norm that it leaves out uses its running statistics, and they stay too.
        decay: a selector for those of them that `weight_decay` applies to.
        clip_norm: first scale the gradient of the updated parameters down to this L2 norm.
        clip_value: then clamp each of its elements to ± this.
    """

    # Setting anything else would seem to work and do nothing.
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

    def _state(self, **settings: object) -> None:
        """Tell the core which of these, named as in files, came from the user."""
        stated = [name for name, value in settings.items() if type(value) is not _Usual]
        control(core.StateSettings, self._handle, json.dumps(stated))

    def _choices(self) -> Any:
        return json.loads(control(core.Choices, self._handle))

    def step(self) -> None:
        """Update the parameters, and leave the gradients as they are.

        If a gradient is not finite, this raises `NotFiniteError` and changes nothing.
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
        """The selector for what is updated. A parameter that thaws goes on from where it froze."""
        return self._update

    @update.setter
    def update(self, selector: Selector | None) -> None:
        control(core.SetUpdate, self._handle, _selectors(update=selector))
        self._update = selector

    def reset(self) -> None:
        """Forget the moments and the step counts, and keep the settings."""
        control(core.ResetOptimizer, self._handle)

    def save(self, file: File) -> None:
        """Write the moments, step counts, learning rate and settings, as `Model.save` writes a model."""
        save(file, core.SaveOptimizer, self._handle, 2 * self._model._bytes)

    @own_memory_errors()
    def load(self, file: File, *, keep_settings: bool = False) -> None:
        """Restore what `save` wrote. The file supplies the settings that this optimizer was made without.

        It is refused if it contradicts the others, or if `update` chose other parameters when it was saved.

        Args:
            keep_settings: take only the moments, step counts and learning rate, to go on with other settings.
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
        # A pickle whose file is of version 1 holds the settings and the decay selector beside it.
        self._start(
            state["kind"], state["model"], state.get("settings", {}), state["update"], state.get("decay")
        )
        self._restore(state["state"])
        self._state(**state.get("stated", {}))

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
    """Adam, by default exactly PyTorch's, with decoupled weight decay as in AdamW. With t counted from 1:

        m ← β₁m + (1-β₁)g        v ← β₂v + (1-β₂)g²
        θ ← (1 - lr·weight_decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), eps_sqrt) + eps)

    `Optimizer` describes the other arguments.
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
        self._state(beta1=betas[0], beta2=betas[1], eps=eps, eps_sqrt=eps_sqrt, weight_decay=weight_decay)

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
        """Adam as RLtools has it: eps = eps_sqrt = 1e-7, and biases learn at lr·bias_lr_factor.

        Only weights decay, by ½·λ·θ a step whatever the learning rate. λ is `weight_decay_input` for an
        MLP's first layer, `weight_decay_output` for its last, and `weight_decay` for all else.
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
        optimizer._state(beta1=betas[0], beta2=betas[1], bias_lr_factor=bias_lr_factor)
        optimizer._state(
            weight_decay_normal=weight_decay,
            weight_decay_input=weight_decay_input,
            weight_decay_output=weight_decay_output,
        )
        return optimizer


class SGD(Optimizer):
    """Stochastic gradient descent, as PyTorch's:

        g ← g + weight_decay·θ     v ← momentum·v + g     θ ← θ - lr·(momentum·v + g if nesterov else v)

    `Optimizer` describes the other arguments.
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
        self._state(momentum=momentum, weight_decay=weight_decay)
