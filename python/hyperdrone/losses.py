"""Losses. Each returns the loss and its gradient with respect to the prediction.

The gradient is float32 for a float32 prediction, and float64 otherwise. Nothing is broadcast.

A prediction on a GPU is used there, in float32, and the gradient is an array of its library on that
GPU. The other arguments may then lie on the same GPU or on the host.

`weights` has one number or flag for each row, that is, the prediction's shape without its last axis.
It makes the loss the weighted mean Σwᵢlᵢ/Σwᵢ. Rows of weight 0 are not read, so a mask may hide padding.
"""

from . import _bridge
from ._training.losses import cross_entropy, huber, mse

__all__ = ["cross_entropy", "huber", "mse"]
_bridge.publish(globals())
