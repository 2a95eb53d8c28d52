"""Every argument of every public call, given things that do not belong there, and layers of any settings."""

import inspect
import io

import numpy as np
import pytest
import torch
from awkward import JUNK, assert_near, examples, refuses
from cases import as_tuple
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference, tensor
from support import normal

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:overflow encountered in cast")

LAYERS = nn.Sequential(nn.Standardize(), nn.GRU(2), nn.SampleAndSquash())
X = normal(2, 2, 2)


class World:
    """A model in the middle of training, and a good value for each required argument."""

    def __init__(self):
        self.model = hd.Model(LAYERS, 2)
        self.state, self.optimizer = self.model.initial_state(2), hd.optim.Adam(self.model)
        self.model.backward(self.model.forward(X, state=self.state))
        self.optimizer.step()
        self.model.forward(X)
        self.parameters = self.model.parameters

    def good(self, call, name):
        special = {
            ("evaluate_step", "x"): X[0],
            ("Pad2d", "padding"): (1, 1, 1, 1),
            ("Scan", "layer"): nn.GRU(2),
            ("Model", "layers"): LAYERS,
            ("Graph", "inputs"): [[0]],
            ("Select", "outputs"): [0],
            ("Signal", "name"): "a",
        }
        if (call, name) in special:
            return special[call, name]
        for names, value in [
            ("x prediction target logits value", X),
            ("dy labels", np.ones((2, 2, 1))),
            ("model source other", self.model),
            ("state", self.state),
            ("state_dict", self.parameters),
            ("input_shape heads units channels classes kernel n seed max_norm", 2),
            ("rho start", 1),
            ("hidden shape", (2,)),
            ("axes", (0, 1, 2)),
            ("layer layers branches", nn.Dense(2)),
            ("selector selectors", hd.selectors.All()),
            ("tags key", "default"),
            ("group", "input"),
            ("category", "weights"),
            ("name", "0.mean"),
            ("file", "file.tar"),
            ("folder", "folder"),
            ("module", torch.nn.Linear(2, 2)),
            ("example", X[0]),
        ]:
            if name in names.split():
                return value
        raise KeyError(f"{call} needs a good value for {name}")

    def fingerprint(self):
        step = self.model.evaluate_step(X[0], self.state.copy())
        dx = self.model.backward_input(X[..., :1])
        # Not a pickle of the model, as each has noise of its own.
        files = io.BytesIO(), io.BytesIO()
        self.model.save(files[0]), self.optimizer.save(files[1])
        arrays = (*self.model.gradients.values(), step, dx, self.model.output())
        return [file.getvalue() for file in files], [a.tobytes() for a in arrays], self.optimizer.update


def public_calls():
    """Map a name to a function that finds the call in a World."""
    calls = {}
    for module in (hd, nn, hd.optim, hd.losses, hd.selectors):
        for name in module.__all__:
            value = getattr(module, name)
            is_record = name.endswith(("Error", "Report"))
            if callable(value) and not is_record:
                calls[name] = lambda world, value=value: value
    for owner in ("model", "state", "optimizer"):
        for name, member in inspect.getmembers(type(getattr(World(), owner))):
            if isinstance(member, property) and member.fset and name[0] != "_":
                calls[f"{owner}.{name}="] = lambda world, o=owner, m=member: m.fset.__get__(getattr(world, o))
            elif callable(member) and name[0] != "_":
                calls[f"{owner}.{name}"] = lambda world, o=owner, n=name: getattr(getattr(world, o), n)
    for name in ("__getitem__", "__setitem__"):
        calls[f"parameters.{name}"] = lambda world, n=name: getattr(world.parameters, n)
    return {name: find for name, find in calls.items() if inspect.signature(find(World())).parameters}


CALLS = public_calls()


def invoke(world, name, replaced, junk):
    call, arguments, options = CALLS[name](world), [], {}
    for p in inspect.signature(call).parameters.values():
        if p.name == "_" or (p.name != replaced and p.default is not p.empty):
            continue
        value = junk if p.name == replaced else world.good(name.rpartition(".")[2], p.name)
        if p.kind is p.KEYWORD_ONLY or p.default is not p.empty:
            options[p.name] = value
        else:
            arguments.append(value)
    result = call(*arguments, **options)
    # Descriptions are checked in full only when they are used.
    if isinstance(result, nn.Layer):
        shape = {"GRU": (2,), "LSTM": (2,), "Scan": (2, 2), "Add": [(2,), (2,)]}.get(name, (2, 2, 2))
        model = hd.Model(result, [shape, (2, 2, 2)] if name == "DynamicConv2d" else shape)
        model(tuple(np.ones((1, 1, *row)) for row in model.input_shapes))
    elif isinstance(result, hd.selectors.Selector):
        world.model.select(result)
    elif isinstance(result, hd.Signal | hd.Metadata):
        hd.Model(LAYERS, 2).metadata = hd.Metadata(outputs=[result]) if name == "Signal" else result


@pytest.mark.parametrize("name", CALLS)
def test_junk_is_taken_or_refused_and_changes_nothing(name, tmp_path, monkeypatch, restored_threads):
    monkeypatch.chdir(tmp_path)
    world = World()
    before = world.fingerprint()
    world.model.save("file.tar")
    ours = [world.model, world.state, nn.Dense(2), nn.Dense, io.StringIO(), hd.selectors.All()]
    problems = []
    for argument in inspect.signature(CALLS[name](world)).parameters:
        for junk in JUNK + ours:
            try:
                if not refuses(invoke, world, name, argument, junk):
                    world = World()
            except Exception as error:
                problems.append(f"{argument}={junk!r:.40}: {error!r:.150}")
        assert world.fingerprint() == before, argument
    assert not problems, "\n".join(problems)


rates = st.sampled_from([0.1, 0.0, 0.5, 0.9] * 4 + [-0.1, 1.0, 7.0, float("nan"), float("inf")])
OPTIMIZERS = st.one_of(
    st.fixed_dictionaries({"betas": st.tuples(rates, rates), "eps": rates}),
    st.fixed_dictionaries({"momentum": rates, "nesterov": st.booleans()}),
)


@examples(80)
@given(OPTIMIZERS, rates, rates)
def test_optimizer_settings_are_refused_or_step_as_pytorchs_do(settings, lr, weight_decay):
    model, options = hd.Model(nn.Dense(3), 2, dtype="float64"), {"lr": lr, "weight_decay": weight_decay}
    kinds = (hd.optim.Adam, torch.optim.AdamW) if "eps" in settings else (hd.optim.SGD, torch.optim.SGD)
    if refuses(kinds[0], model, **options, **settings):
        return
    reference = Reference(model)
    ours = kinds[0](model, **options, **settings)
    theirs = kinds[1](reference.parameters.values(), **options, **settings)
    for seed in range(3):
        for name, p in reference.parameters.items():
            p.grad = model.gradients[name] = tensor(normal(*p.shape, seed=seed))
        ours.step()
        theirs.step()
    for name, expected in reference.state_dict().items():
        assert_near(model.parameters[name], expected, "float64", name)


small = st.sampled_from([1, 2, 3] * 5 + [5, 0, -1])
pairs = small | st.tuples(small, small)
paddings = st.sampled_from([0, 1, (0, 1), (1, 0)] * 3 + [2, -1])
smooth = st.sampled_from(["identity", "tanh", "silu"])
bounds = st.floats(-2, 2) | st.lists(st.floats(-2, 2), max_size=3)
tuples = st.lists(small, max_size=4)


def layer(kind, *arguments, **options):
    """Draw a function that makes the layer, since that may already be refused."""
    drawn = st.tuples(st.tuples(*arguments), st.fixed_dictionaries(options))
    return drawn.map(lambda pair: (kind, *pair))


def make(recipe):
    if not (isinstance(recipe, tuple) and recipe and isinstance(recipe[0], type)):
        return recipe
    return recipe[0](*map(make, recipe[1]), **recipe[2])


leaves = st.one_of(
    layer(nn.Dense, small, smooth),
    layer(nn.MLP, small, st.lists(small, max_size=1), smooth),
    layer(nn.GRU, small, auto_reset_after=st.none() | small),
    layer(nn.Scan, layer(nn.LSTM, small)),
    layer(nn.Conv2d, small, pairs, pairs, paddings, smooth),
    layer(nn.MaxPool2d, pairs, st.none() | pairs, paddings),
    layer(nn.AvgPool2d, st.none() | pairs, st.none() | pairs, paddings),
    layer(nn.Upsample2d, size=st.none() | pairs, scale=st.none() | pairs),
    layer(nn.Pad2d, tuples | st.tuples(small, small, small, small)),
    layer(nn.Transpose, st.lists(st.integers(-3, 3), max_size=3) | st.permutations([0, 1, 2])),
    layer(nn.Slice, st.integers(-4, 4), st.none() | st.integers(-4, 4)),
    layer(nn.Unflatten, tuples),
    layer(nn.ScaleShift, bounds, bounds),
    layer(nn.LearnedVector, small),
    *map(layer, (nn.Flatten, nn.Softmax, nn.Concatenate, nn.Add, nn.Multiply)),
    *map(layer, (nn.Sin, nn.Sum, nn.Subtract, nn.Cross)),
    layer(nn.Norm, small),
)
routes = st.lists(st.lists(st.integers(-1, 2), max_size=2), min_size=2, max_size=2)
trees = st.one_of(
    leaves,
    layer(nn.Sequential, leaves, leaves),
    layer(nn.Residual, leaves),
    layer(nn.Parallel, leaves, leaves, inputs=st.none() | routes),
    layer(nn.Graph, leaves, leaves, inputs=routes),
)
shapes = st.sampled_from([(4, 5, 2), (3, 3, 1), (2, 4, 3, 2)] * 2 + [(6,), (2, 3), (1,), [(3,), (3,)]])


@examples(300)
@given(trees, shapes)
def test_a_description_is_refused_or_computes_what_pytorch_does(recipe, shape):
    if refuses(lambda: hd.Model(make(recipe), shape)):
        return
    model = hd.Model(make(recipe), shape, dtype="float64")
    x = tuple(normal(2, 2, *row, seed=i, dtype="float64") for i, row in enumerate(model.input_shapes))
    reference, y = Reference(model, make(recipe)), model.forward(x)
    assert_near(y, reference(x), "float64")
    dy = normal(*y.shape)
    expected, gradients = reference.backward(dy)
    for ours, theirs in zip(as_tuple(model.backward_full(dy)), expected, strict=True):
        assert_near(ours, theirs, "float64", "dx")
    for name, gradient in gradients.items():
        assert_near(model.gradients[name], gradient, "float64", name)
