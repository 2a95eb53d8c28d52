"""A state dict whose tensors are checked as they are taken."""

from collections.abc import Mapping

from ..._arrays import Array
from .arrays import is_finite
from .checks import RefusalError, shown
from .saved import Saved


class Weights:
    """Each tensor can be taken once, so that `left` holds those that the model has not used."""

    def __init__(self, tensors: Mapping[str, object], saved: Saved) -> None:
        self.left, self._saved = dict(tensors), saved

    def take(self, name: str, *shape: int | None) -> Array:
        """None stands for any size."""
        what = f"the tensor {shown(name)}"
        tensor = self._saved.tensor(self.left.pop(name, None), what)
        if tensor.ndim != len(shape) or any(
            n not in (None, m) for n, m in zip(shape, tensor.shape, strict=True)
        ):
            wanted = ", ".join("any" if n is None else str(n) for n in shape)
            raise RefusalError(f"{what} has shape {list(tensor.shape)}, but the policy needs [{wanted}]")
        if not is_finite(tensor):
            raise RefusalError(f"{what} holds NaN or infinity")
        return tensor
