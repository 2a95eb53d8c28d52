"""Optimizers, selectors, losses and data-parallel training."""
