"""Tells logits from means and deviations by the optimizer's state.

A softmax does not change when one number is added to all its logits, so their gradients sum to zero.
So do the rows of Adam's mean gradient of the weights. Nothing ties the gradients of a Gaussian so.
"""

import numpy as np

from ..torch_file.checks import RefusalError
from .contents import Contents
from .run import BY_HAND

# A sum of rows as a share of their lengths: rounding stays below the first, and chance above the second.
_ZERO, _NOT_ZERO = 1e-4, 1e-3
# The gradients of a softmax that is all but certain are mostly rounding, of less than this.
_ROUNDING = 1e-5
_MAX_ROWS, _MAX_COLUMNS = 512, 256


def recorded_choices(contents: Contents, shape: tuple[int, int]) -> list[int] | None:
    """Return the sizes of the last layer's softmaxes, [] if it has none, and None if that is not clear."""
    moments = [name for name in contents.left if name.startswith("optimizer.") and name.endswith(".exp_avg")]
    matrices = [name for name in moments if contents.axes(name) == 2]
    if not matrices or contents.shape(matrices[-1], 2) != shape or shape[0] > _MAX_ROWS:
        return None
    rows = contents.take(matrices[-1], *shape)[:, :_MAX_COLUMNS].astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1)
    if not lengths.all():
        return None
    shares = np.linalg.norm(rows.cumsum(0), axis=1) / lengths.sum()
    if shares[-1] < _ZERO:
        counts = np.diff(np.flatnonzero(shares < _ZERO), prepend=-1)
        # An action that is hardly ever taken blurs the border beside it.
        clear = counts.min() > 1 and not ((shares >= _ZERO) & (shares < _NOT_ZERO)).any()
        return list(map(int, counts)) if clear else None
    least = min(
        (np.linalg.norm(rows[start:].cumsum(0), axis=1) / lengths[start:].cumsum()).min()
        for start in range(len(rows))
    )
    if least < _ZERO:
        raise RefusalError(f"its action has discrete and continuous parts; {BY_HAND}")
    return [] if least > _NOT_ZERO and shares[-1] * lengths.sum() > _ROUNDING else None
