"""Optimizers, which update a model's parameters from its gradients."""

from ._bridge import control, core, native, real, request
from ._errors import ArgumentError
from ._model import Model, model_handle

__all__ = ["Adam"]


class Adam:
    """Adam, by default exactly PyTorch's. With t counted from 1:

        m ← β₁m + (1-β₁)g        v ← β₂v + (1-β₂)g²
        θ ← (1 - lr·weight_decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), eps_sqrt) + eps)

    Args:
        model: a model of capability "gradient".
        weight_decay: decoupled, as in AdamW.
        clip_norm: first scale the whole gradient down to this L2 norm.
        clip_value: then clamp each of its elements to ± this.
    """

    def __init__(
        self,
        model: Model,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        eps_sqrt: float = 0.0,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ArgumentError(f"betas: expected two numbers, got {betas!r}")
        self._lr = real("lr", lr)
        options = request(
            LR=self._lr,
            Beta1=real("betas", betas[0]),
            Beta2=real("betas", betas[1]),
            Epsilon=real("eps", eps),
            EpsilonSqrt=real("eps_sqrt", eps_sqrt),
            WeightDecay=real("weight_decay", weight_decay),
            ClipNorm=0 if clip_norm is None else real("clip_norm", clip_norm, positive=True),
            ClipValue=0 if clip_value is None else real("clip_value", clip_value, positive=True),
        )
        self._handle = native.hold(control(core.NewAdam, model_handle(model), options))
        self._long = model._long_update

    @property
    def lr(self) -> float:
        """The learning rate, which may be set between steps."""
        return self._lr

    @lr.setter
    def lr(self, value: float) -> None:
        control(core.SetLR, self._handle, real("lr", value))
        self._lr = float(value)

    def step(self) -> None:
        """Update the parameters, and leave the gradients as they are.

        If a gradient is not finite, this raises `NotFiniteError` and changes nothing.
        """
        native.call(native.OPTIMIZER_STEP, self._long, self._handle)

    def __repr__(self) -> str:
        return f"Adam(lr={self._lr})"
