"""The other libraries, each in its best forms. Their inputs are converted once, outside the timing."""

from . import with_jax, with_onnxruntime, with_torch

PEERS = {peer.LIBRARY: peer.contestants for peer in (with_torch, with_jax, with_onnxruntime)}
