"""Optimizers, which update a model's parameters from its gradients."""

from . import _bridge
from ._training.optim import SGD, Adam, Optimizer

__all__ = ["SGD", "Adam", "Optimizer"]
_bridge.publish(globals())
