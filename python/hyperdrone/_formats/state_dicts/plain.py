"""State dicts of unknown origin, CleanRL's among them, whose actor is a chain of linear layers."""

import itertools
import re

from ..torch_file.checks import listed, shown
from ..torch_file.saved import is_tensor
from .actor import Actor, input_width, output_width
from .contents import Contents, is_outside_actor
from .run import Run

_MAX_BLOCKS = 6
_HEAD = re.compile(r"(^|[._])(mu|mean|logits|head|out|output|policy_layer)(_layer|_linear|_net)?(\.\d+)?$")
_NORMALIZER = re.compile(r"norm(?!al($|_))|(^|_)(ln|bn|rms)(\d|_|$)", re.IGNORECASE)
_RECURRENT = re.compile(r"(^|\.)weight_(ih|hh)")


def read(run: Run) -> Actor:
    contents = run.contents
    # CleanRL's DDPG and TD3 save a tuple of the actor and its critics.
    if "0.action_scale" in contents:
        contents.drop("1.", "2.")
    layers = chain(run, "")
    check_gaps(run, layers)
    actor = Actor(contents, input_width(contents, layers[0]))
    add_layers(run, actor, layers)
    parts = layers[-1].split(".")
    for prefix in ("".join(f"{part}." for part in parts[:count]) for count in range(len(parts))):
        names = [f"{prefix}action_scale", f"{prefix}action_bias"]
        if all(name in contents for name in names) and not actor.is_discrete:  # CleanRL's
            shape = [1] * (contents.axes(names[0]) - 1) + [actor.width]
            actor.scale(*(contents.take(name, *shape) for name in names))
        # The noise of an actor-critic has one value for each action. A normaliser would have a mean too.
        for name in (f"{prefix}std", f"{prefix}sigma"):
            if name in contents and contents.shape(name, contents.axes(name))[-1:] == (actor.width,):
                del contents.left[name]
    if "actor_mean." in layers[0]:
        run.notes.append(
            "CleanRL does not save its wrappers; if the run had NormalizeObservation or ClipAction, the "
            "model takes normalised observations, and its actions are still to be clipped"
        )
    return actor


def add_layers(run: Run, actor: Actor, layers: list[str]) -> None:
    *hidden, last = layers
    actor.mlp(hidden, run.activation() if hidden else "identity")
    actor.linear(last, run.output_activation(last))


def chain(run: Run, prefix: str) -> list[str]:
    """Name the linear layers in their order. A file lists them as they were made, not as they are called."""
    contents = run.contents
    names = [n for n, value in contents.left.items() if n.startswith(prefix) and is_tensor(value)]
    names = [name for name in names if not is_outside_actor(name)]
    weights = [name for name in names if name.endswith(".weight")]
    others = [name for name in names if _RECURRENT.search(name)]
    if others := others + [name for name in weights if contents.axes(name) != 2]:
        raise run.unsupported(f"these are not linear layers, and it omits their settings: {listed(others)}")
    if not weights:
        raise run.unsupported(
            f"it holds no actor's linear layers, but {listed(contents.left) or 'no tensors'}"
        )
    # Layers whose names differ only in a final number follow one another.
    numbered: dict[str, list[tuple[int, str]]] = {}
    for layer in (name.removesuffix(".weight") for name in weights):
        stem = layer.rstrip("0123456789")
        numbered.setdefault(stem, []).append((int(layer[len(stem) :] or -1), layer))
    blocks = [[layer for _, layer in sorted(block)] for block in numbered.values()]
    if len(blocks) > _MAX_BLOCKS or not all(_fits(contents, block) for block in blocks):
        raise run.unsupported("its layers do not form one chain")
    orders = [
        order
        for order in itertools.permutations(blocks)
        if all(_fits(contents, [a[-1], b[0]]) for a, b in itertools.pairwise(order))
    ]
    if len(orders) > 1:
        orders = [order for order in orders if not any(_HEAD.search(b[-1]) for b in order[:-1])] or orders
    if len(orders) != 1:
        raise run.unsupported(
            "its layers fit in several orders" if orders else "its layers do not form one chain"
        )
    return [layer for block in orders[0] for layer in block]


def _fits(contents: Contents, layers: list[str]) -> bool:
    return all(output_width(contents, a) == input_width(contents, b) for a, b in itertools.pairwise(layers))


def check_gaps(run: Run, layers: list[str]) -> None:
    """In a Sequential, each layer must have exactly one module after it, which is then its activation."""
    owners = {name.rpartition(".")[0] for name in run.contents.left}  # `finish` refuses what they leave
    bare = sorted(run.contents.module_names - owners)
    if unseen := [
        n for n in bare if _NORMALIZER.search(n.rpartition(".")[2]) and not is_outside_actor(f"{n}.")
    ]:
        raise run.unsupported(f"these modules may normalise, and it omits their settings: {listed(unseen)}")
    for parent, group in itertools.groupby(layers, lambda layer: layer.rstrip("0123456789")):
        block = list(group)
        if parent[-1:] not in ("", ".") or block[0] == parent:
            continue
        indices = [int(layer[len(parent) :]) for layer in block]
        following = run.contents.modules_after(block[-1])
        is_list = indices == list(range(len(block))) and not following  # whose owner applies the activation
        # Without a last activation, nothing shows whether one comes before the next block.
        ends = (None, 0, 1) if block[-1] == layers[-1] else (None, 1)
        if not is_list and not (indices == list(range(0, 2 * len(block), 2)) and following in ends):
            raise run.unsupported(
                f"the modules around {shown(block[0])} do not alternate between linear layers and "
                "activations, and it does not record what the others are"
            )
