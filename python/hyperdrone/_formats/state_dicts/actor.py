"""The layers from which the training frameworks build their actors."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ... import nn
from ..._arrays import Array
from ..torch_file.arrays import LARGEST, is_finite
from ..torch_file.chain import Chain, side_by_side
from ..torch_file.checks import RefusalError, shown
from .contents import Contents

ACTIVATIONS = (
    *("identity", "relu", "tanh", "sigmoid", "elu", "selu", "leaky_relu", "silu", "gelu", "gelu_tanh"),
    *("softplus", "softsign", "mish"),
)
_ALIASES = {"none": "identity", "linear": "identity", "swish": "silu", "lrelu": "leaky_relu"}
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def canonical(activation: str) -> str:
    return _ALIASES.get(activation.lower(), activation.lower())


class Actor(Chain):
    """A chain that takes `inputs` features, and its weights from `contents`."""

    def __init__(self, contents: Contents, inputs: int) -> None:
        super().__init__(inputs)
        self.inputs, self.is_discrete, self._contents = inputs, False, contents

    @property
    def normalizes(self) -> bool:
        return any(name.endswith(".precision") for name in self.parameters)

    def linear(self, name: str, activation: str, first_half: bool = False) -> None:
        """`first_half` keeps a distribution's means, and leaves out its deviations."""
        matrix = self._contents.take(f"{name}.weight", None, self.width)
        biased = f"{name}.bias" in self._contents
        biases = self._contents.take(f"{name}.bias", len(matrix)) if biased else np.zeros(len(matrix))
        if first_half and len(matrix) % 2:
            raise RefusalError(f"{shown(name)} has {len(matrix)} outputs, which are not means and deviations")
        self.width = len(matrix) // 2 if first_half else len(matrix)
        fused = activation not in ("selu", "argmax")
        layer = nn.Dense(self.width, activation if fused else "identity")
        self.add(
            layer if biased else nn.Frozen(layer, ["biases"]),
            weights=matrix[: self.width],
            biases=biases[: self.width],
        )
        if not fused:
            self.activate(activation)

    def mlp(self, names: Sequence[str], activation: str) -> None:
        for name in names:
            self.linear(name, activation)

    def activate(self, activation: str) -> None:
        if activation == "argmax":
            self.choose([self.width])
        elif activation == "selu":
            below = nn.Sequential(nn.Clip(None, 0.0), nn.Activation("elu"), nn.ScaleShift(_SELU_ALPHA))
            parts = nn.Parallel(nn.Activation("relu"), below, head=nn.Add(), separate=True)
            self.add(parts, nn.ScaleShift(_SELU_SCALE))
        elif activation != "identity":
            self.add(nn.Activation(activation))

    def choose(self, counts: Sequence[int]) -> None:
        ranges = itertools.pairwise(itertools.accumulate(counts, initial=0))
        choices = [nn.Sequential(nn.Slice(*bounds), nn.ArgMax()) for bounds in ranges]
        self.add(nn.ArgMax() if len(counts) == 1 else nn.Parallel(*choices))
        self.width, self.is_discrete = len(counts), True

    def recurrent(self, prefix: str) -> None:
        rows, units = self._contents.shape(f"{prefix}.weight_hh_l0", 2)
        if rows not in (3 * units, 4 * units):
            raise RefusalError(f"{shown(prefix)} is neither a GRU nor an LSTM")
        self.cells(self._contents, prefix, nn.GRU if rows == 3 * units else nn.LSTM)

    def layer_norm(self, name: str) -> None:
        gamma, beta = (self._contents.take(f"{name}.{part}", self.width) for part in ("weight", "bias"))
        self.add(nn.LayerNorm(), gamma=gamma, beta=beta)

    def standardize(self, mean: Array, deviation: Array, clip: float = np.inf) -> None:
        with np.errstate(all="ignore"):
            precision = 1 / deviation
        if not (is_finite(precision) and (precision >= 1 / LARGEST).all()):
            raise RefusalError("a variance in its normaliser is not positive")
        self.add(nn.Standardize(clip=None if clip > float(LARGEST) else clip), mean=mean, precision=precision)

    def running_mean_std(self, prefix: str) -> None:
        """The normaliser of rl_games, which Sample Factory adopted."""
        mean, variance = (self._contents.take(f"{prefix}.running_{x}", self.width) for x in ("mean", "var"))
        self.standardize(mean, root(variance.astype(np.float64) + 1e-5), 5.0)

    def clip(self, low: ArrayLike, high: ArrayLike) -> None:
        # A description holds only finite numbers.
        bounds = [None if np.isinf(b).all() else np.clip(b, -LARGEST, LARGEST).ravel() for b in (low, high)]
        if any(bound is not None for bound in bounds):
            self.add(nn.Clip(*bounds))

    def scale(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> None:
        if np.any(np.not_equal(scale, 1)) or np.any(shift):
            self.add(nn.ScaleShift(np.ravel(scale), np.ravel(shift)))

    def branch(self) -> "Actor":
        return Actor(self._contents, self.width)

    def join(self, *branches: Chain) -> None:
        """Continue with branches side by side."""
        joined = side_by_side(branches)
        self.add(joined.description(), **joined.parameters)
        self.width = joined.width


def root(variance: Array) -> Array:
    with np.errstate(invalid="ignore"):  # `standardize` refuses the NaN
        return np.sqrt(variance.astype(np.float64))


def stack(contents: Contents, prefix: str) -> list[str]:
    """Name the linear layers of a Sequential in which one activation follows each."""
    names = (f"{prefix}.{i}" for i in itertools.count(0, 2))
    return list(itertools.takewhile(lambda name: f"{name}.weight" in contents, names))


def input_width(contents: Contents, layer: str) -> int:
    """Return the number of inputs of a linear or a recurrent layer."""
    recurrent = f"{layer}.weight_ih_l0"
    return contents.shape(recurrent if recurrent in contents else f"{layer}.weight", 2)[1]


def output_width(contents: Contents, layer: str) -> int:
    return contents.shape(f"{layer}.weight", 2)[0]
