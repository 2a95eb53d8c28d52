"""Loss functions. Each returns the loss and its gradient with respect to the prediction.

The gradient is float32 for a float32 prediction, and float64 otherwise. Arguments are not broadcast.

If the prediction is on a GPU, the loss is computed there in float32, and the gradient is an array of the
same library on that GPU. The other arguments may then be on that GPU or on the host.

`weights` has one number or flag for each row, so its shape is the prediction's without the last axis. The
loss is then the weighted mean Σwᵢlᵢ/Σwᵢ. Rows of weight 0 are not read, so a mask can hide padding.
"""

from . import _bridge
from ._training.losses import cross_entropy, huber, mse

__all__ = ["cross_entropy", "huber", "mse"]
_bridge.publish(globals())
