"""JAX, except on images: one jitted function a call, with donated buffers and scan over time."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from hyperdrone import nn

from ..harness import Contestant
from ..workloads import LEARNING_RATE, Workload

LIBRARY = "jax"

Parameters: TypeAlias = dict[str, Array]
States: TypeAlias = dict[int, Array]

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"identity": lambda x: x, "relu": jax.nn.relu}

# Every call is awaited at once, so handing it to another thread would only add latency.
jax.config.update("jax_cpu_enable_async_dispatch", False)  # type: ignore[no-untyped-call]


def contestants(workload: Workload, cores: int) -> list[Contestant]:
    """XLA sizes its thread pool from the affinity, so `cores` is not needed."""
    if len(workload.input_shape) > 1:
        return []
    if workload.task != "train":
        return [Contestant(LIBRARY, "jit", _evaluator(workload))]
    return [
        Contestant(LIBRARY, "jit", _trainer(workload, _parameters(workload), lambda tree: tree)),
        # Fewer arrays make the call cheaper, but slicing them apart has a cost too.
        Contestant(LIBRARY, "jit, flat parameters", _trainer(workload, *ravel_pytree(_parameters(workload)))),
    ]


def _parameters(workload: Workload) -> list[Parameters]:
    """Matrices are stored [in, out], as Flax does."""
    return [
        {name: jnp.array(value.T) for name, value in weights.items() if name != "initial_hidden_state"}
        for _, weights in workload.weights()
    ]


def _initial_states(workload: Workload) -> States:
    return {
        i: jnp.zeros((workload.batch_shape[-1], layer.units))
        for i, layer in enumerate(workload.layers.layers)
        if isinstance(layer, nn.GRU)
    }


def _gru(p: Parameters, x: Array, h: Array, resets: Array | None) -> Array:
    def cell(h: Array, a: Array) -> Array:
        a_r, a_z, a_n = jnp.split(a, 3, axis=-1)
        c_r, c_z, c_n = jnp.split(h @ p["weights_hidden"] + p["biases_hidden"], 3, axis=-1)
        r, z = jax.nn.sigmoid(a_r + c_r), jax.nn.sigmoid(a_z + c_z)
        n = jnp.tanh(a_n + r * c_n)
        return n + z * (h - n)

    def step(h: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        a, reset = inputs
        h = cell(jnp.where(reset[:, None], 0, h), a)
        return h, h

    # One product for all time steps, outside the scan.
    a = x @ p["weights_input"] + p["biases_input"]
    return cell(h, a) if resets is None else jax.lax.scan(step, h, (a, resets), unroll=4)[1]


def _apply(
    workload: Workload, parameters: list[Parameters], x: Array, states: States, resets: Array | None = None
) -> tuple[Array, States]:
    states = dict(states)
    for i, (layer, p) in enumerate(zip(workload.layers.layers, parameters, strict=True)):
        match layer:
            case nn.Dense():
                x = _ACTIVATIONS[layer.activation](x @ p["weights"] + p["biases"])
            case nn.GRU():
                x = states[i] = _gru(p, x, states[i], resets)
            case _:
                raise NotImplementedError(f"{LIBRARY}: {layer}")
    return x, states


def _evaluator(workload: Workload) -> Callable[[], Any]:
    # The weights are compiled in as constants, which saves passing them on every call.
    apply = partial(_apply, workload, _parameters(workload))
    x, states = jnp.array(workload.inputs()), _initial_states(workload)
    if workload.task == "evaluate":
        evaluate = jax.jit(lambda x: apply(x, {})[0])
        return lambda: evaluate(x).block_until_ready()

    advance = jax.jit(apply, donate_argnums=1)

    def step() -> Any:
        nonlocal states
        y, states = advance(x, states)
        return y.block_until_ready()

    return step


def _trainer(workload: Workload, start: Any, unpack: Callable[[Any], list[Parameters]]) -> Callable[[], Any]:
    def mse(theta: Any, x: Array, labels: Array, resets: Array | None) -> Array:
        y, _ = _apply(workload, unpack(theta), x, _initial_states(workload), resets)
        return jnp.mean((y - labels) ** 2)

    @partial(jax.jit, donate_argnums=0)
    def update(state: Any, *data: Any) -> tuple[Any, Array]:
        theta, m, v, t = state
        loss, g = jax.value_and_grad(mse)(theta, *data)
        t += 1
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate, scale = LEARNING_RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
        theta = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + 1e-8), theta, m, v)
        return (theta, m, v, t), loss

    data = jax.device_put((workload.inputs(), workload.labels(), workload.resets()))
    state = (start, jax.tree.map(jnp.zeros_like, start), jax.tree.map(jnp.zeros_like, start), jnp.zeros(()))

    def train() -> Any:
        nonlocal state
        state, loss = update(state, *data)
        return loss.block_until_ready()

    return train
