"""What torch.save(module) wrote. Only a Sequential of torch's own layers says what it computes."""

from collections.abc import Iterator

from ..torch_file.checks import RefusalError, expect, fields
from ..torch_file.pickles import Call, Global, Reference, name_of
from .actor import Actor, input_width
from .contents import MAX_DEPTH, entries, is_outside_actor
from .run import Run

_MAX_MODULES = 1000
# Each with the settings that it must have.
_ACTIVATIONS: dict[str, tuple[str, dict[str, object]]] = {
    **{name: (name.lower(), {}) for name in ("ReLU", "Tanh", "Sigmoid", "SELU", "SiLU", "Softsign", "Mish")},
    "ELU": ("elu", {"alpha": 1}),
    "LeakyReLU": ("leaky_relu", {"negative_slope": 0.01}),
    "GELU": ("gelu", {"approximate": "none"}),
    "Softplus": ("softplus", {"beta": 1, "threshold": 20}),
}


def wrote(run: Run) -> bool:
    return bool(_candidates(run))


def _candidates(run: Run) -> list[Call]:
    return [module for name, module in run.contents.whole_modules.items() if not is_outside_actor(f"{name}.")]


def read(run: Run) -> Actor:
    contents = run.contents
    module, *others = _candidates(run)
    if others:
        raise _refusal("several pickled modules")
    layers: list[list[str]] = []  # the name of a linear layer, and its activations
    for i, (kind, state) in enumerate(_leaves(module, 0)):
        if i == _MAX_MODULES:
            raise RefusalError(f"it has more than the limit of {_MAX_MODULES} pickled modules")
        if kind == "Linear":
            layers.append([name := f"(module {i})"])
            parameters = entries(state.get("_parameters"))
            contents.left |= {f"{name}.{k}": v for k, v in parameters.items() if v is not None}
        elif kind in _ACTIVATIONS and layers:
            activation, needed = _ACTIVATIONS[kind]
            if any(state.get(key, value) != value for key, value in needed.items()):
                raise _refusal(f"a pickled {kind} whose settings are not the default")
            layers[-1].append(activation)
        elif kind not in ("Sequential", "Identity", "Dropout"):
            raise _refusal(f"a pickled module with a {name_of(Global('torch.nn', kind))}")
    if not layers:
        raise _refusal("a pickled module without linear layers")
    actor = Actor(contents, input_width(contents, layers[0][0]))
    for layer in layers:
        name, first, *rest = layer if len(layer) > 1 else [*layer, "identity"]
        argument = "output_activation" if layer is layers[-1] else "activation"
        actor.linear(name, run.settled(argument, first, "the pickled module"))
        for activation in rest:
            actor.activate(activation)
    return actor


def _leaves(module: object, depth: int) -> Iterator[tuple[str, dict[str, object]]]:
    call = expect(module, Call, "a module")
    cls, state = call.callee, entries(call.state)
    if isinstance(cls, Reference):  # The older format keeps a class with its source.
        cls = fields(cls.target, 2, "a module")[1]
    if not isinstance(cls, Global) or not cls.module.startswith("torch.nn.modules."):
        raise _refusal(f"a pickled {name_of(cls)}")
    if "forward" in state or any(entries(state.get(f"_forward{when}_hooks")) for when in ("", "_pre")):
        raise _refusal("a pickled module with hooks")
    if depth > MAX_DEPTH:
        raise RefusalError(f"its modules are nested deeper than the limit of {MAX_DEPTH}")
    yield cls.name, state
    for child in entries(state.get("_modules")).values():
        yield from _leaves(child, depth + 1)


def _refusal(what: str) -> RefusalError:
    return RefusalError(
        f"it holds {what}, whose computation cannot be read from the file; if you trust the file, open it "
        "with torch.load(path, weights_only=False), and pass the module to hd.from_torch"
    )
