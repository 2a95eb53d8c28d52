"""Data-parallel training over MPI. It needs mpi4py, which the first call imports.

Every rank of the communicator must make the same calls, on the same models, in the same order.
"""

from . import _bridge
from ._training.distributed import average_gradient, broadcast

__all__ = ["average_gradient", "broadcast"]
_bridge.publish(globals())
