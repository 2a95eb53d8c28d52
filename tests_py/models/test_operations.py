"""The operations that every model has."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from cases import CASES
from support import (
    assert_all_close,
    assert_all_same,
    assert_close,
    assert_refused,
    assert_same,
    copies,
    normal,
)

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone.selectors import Category, Not

# For what each layer does its own way. Hidden activations and the sizes of a Dense add nothing to that.
EVERY_LAYER = [name for name in CASES if not name.endswith("_hidden") and not name.startswith("dense_")]
# For what sees only the block of parameters: none, constants, every rank, and packed, frozen or shared ones.
PARAMETER_LAYOUTS = [
    *("flatten", "scale_shift", "actor", "vision", "lstm_learned_resets", "embedding_beside_dense"),
    *("block_strided", "conv_multiplier", "transformer", "frozen_in_part", "shared_nested"),
]
OTHER = {"float32": "float64", "float64": "float32"}
CLONES = {"pickle": lambda value: pickle.loads(pickle.dumps(value)), "deepcopy": copy.deepcopy}


def cases(names):
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


def with_gradients(case, dtype, seed=0):
    model = case.build(dtype)
    y = model.forward(case.inputs(model, seed))
    model.backward(normal(*y.shape, seed=seed))
    return model


def flat(views):
    return np.concatenate([[], *(view.ravel() for view in views.values())], dtype=float)


def converted(views, dtype):
    return {name: view.astype(dtype) for name, view in views.items()}


@cases(EVERY_LAYER)
def test_init_weights_gives_a_new_model(case, dtype):
    model, new = with_gradients(case, dtype), hd.Model(case.layers, case.input_shape, seed=7, dtype=dtype)
    model.init_weights(7)
    assert_all_same(model.parameters, new.parameters)
    assert_same(model.forward(case.inputs(model)), new.forward(case.inputs(model)))


@cases(PARAMETER_LAYOUTS)
def test_gradients_are_added_copied_measured_and_clipped(case, dtype):
    model, source = with_gradients(case, dtype), with_gradients(case, OTHER[dtype], seed=1)
    own, theirs, parameters = copies(model.gradients), converted(source.gradients, dtype), model.state_dict()
    model.add_gradient(source)
    assert_all_same(model.gradients, {name: own[name] + theirs[name] for name in own})
    model.copy_gradient(source)
    assert_all_same(model.gradients, theirs)
    model.add_gradient(model)
    doubled = {name: 2 * gradient for name, gradient in theirs.items()}
    norm = np.linalg.norm(flat(doubled))
    assert_close(model.gradient_norm(), norm, dtype)
    assert_close(model.clip_gradient_norm(norm + 1), norm, dtype)
    assert_all_same(model.gradients, doubled)
    if norm:
        assert_close(model.clip_gradient_norm(norm / 3), norm, dtype)
        assert_all_close(model.gradients, {name: g.astype(float) / 3 for name, g in doubled.items()}, dtype)
    assert_all_same(model.parameters, parameters)


@pytest.mark.parametrize("capability", ["forward", "backward", "gradient"])
@cases(PARAMETER_LAYOUTS)
def test_copies_cross_dtypes_and_capabilities(case, capability, dtype):
    source = with_gradients(case, OTHER[dtype])
    target = hd.Model(case.layers, case.input_shape, seed=5, dtype=dtype, capability=capability)
    x = case.inputs(target)
    target(x)
    distance = np.abs(flat(target.parameters) - flat(source.parameters)).sum()
    assert target.abs_diff(source) == source.abs_diff(target) == pytest.approx(distance, rel=1e-12)
    target.copy_from(source)
    moved = source.to(dtype=dtype, capability=capability)
    assert (moved.dtype, moved.capability, moved.layers) == (dtype, capability, case.layers)
    assert_all_same(target.parameters, converted(source.parameters, dtype))
    assert target.abs_diff(moved) == 0
    assert_same(target(x), moved(x))


@cases(EVERY_LAYER)
def test_is_nan_sees_each_parameter_gradient_and_result(case, dtype):
    model = with_gradients(case, dtype)
    assert not model.is_nan()
    for views in (model.parameters, model.gradients):
        for view in views.values():
            last = (-1,) * view.ndim
            old, view[last] = view[last], np.nan
            assert model.is_nan() and model.is_nan(parameters_only=True) == (views is model.parameters)
            view[last] = old
    if not case.indices and not isinstance(case.layers, nn.LearnedVector):
        model.forward(tuple(np.nan * x for x in case.inputs(model)), mode="evaluation")
        assert model.is_nan() and not model.is_nan(parameters_only=True)
    model.reset_forward_state()
    assert not model.is_nan()


@cases(EVERY_LAYER)
def test_output_lasts_until_the_forward_state_is_reset(case):
    model = case.build()
    x, dy, forward, _ = case.data(model)
    assert_refused(model.output, hd.CallOrderError, ["forward"])
    y = model.forward(x, **forward)
    expected = y.copy()
    y[...] = 0
    model.evaluate(case.inputs(model, seed=1))
    model.backward_full(dy)
    assert_same(model.output(), expected)
    gradients = copies(model.gradients)
    model.reset_forward_state()
    assert_refused(model.output, hd.CallOrderError, ["forward"])
    assert_refused(lambda: model.backward(dy), hd.CallOrderError, ["forward"])
    assert_all_same(model.gradients, gradients)
    assert_same(model.forward(x, **forward), expected)


@cases(PARAMETER_LAYOUTS)
def test_a_state_dict_is_a_copy_and_loads_strictly(case, dtype):
    source = case.build(dtype)
    model = hd.Model(case.layers, case.input_shape, dtype=dtype, capability="forward")
    model(case.inputs(model))  # What this derives from the old parameters must not outlast them.
    values, before = source.state_dict(), model.state_dict()
    assert all(
        v.flags.c_contiguous and not np.shares_memory(v, source.parameters[n]) for n, v in values.items()
    )
    wrong = [("stray", values | {"stray": [1.0]})]
    for name in list(values)[-1:]:
        wrong += [(name, {key: values[key] for key in values if key != name})]
        wrong += [(name, values | {name: bad}) for bad in (values[name][None], values[name][1:], 0.0)]
    for name, bad in wrong:
        assert_refused(lambda bad=bad: model.load_state_dict(bad), hd.ShapeError, [name])
        assert_all_same(model.parameters, before)
    model.load_state_dict(values)
    assert_same(model(case.inputs(model)), source.to(capability="forward")(case.inputs(model)))


@pytest.mark.parametrize("clone", [*CLONES.values(), copy.copy], ids=[*CLONES, "copy"])
@cases(PARAMETER_LAYOUTS)
def test_a_cloned_model_is_equal_and_independent(case, clone, dtype):
    model = with_gradients(case, dtype)
    other, x = clone(model), case.inputs(model)
    assert (other.layers, other.dtype, other.capability) == (case.layers, dtype, "gradient")
    assert_all_same(other.gradients, model.gradients)
    assert_same(other.forward(x, mode="evaluation"), model.forward(x, mode="evaluation"))
    other.parameters.get(next(iter(other.parameters), None), np.zeros(1))[...] += 1
    assert (other.abs_diff(model) > 0) == bool(model.parameters)
    assert clone(model.to(capability="forward")).capability == "forward"


def test_a_clone_keeps_gradients_too_small_to_square(dtype):
    model = hd.Model(nn.Dense(19), (3,), dtype=dtype)
    model.gradients["biases"] = np.finfo(dtype).tiny
    assert_all_same(copy.deepcopy(model).gradients, model.gradients)


@pytest.mark.parametrize("operation", ["copy_from", "add_gradient", "copy_gradient", "abs_diff"])
def test_models_with_other_parameters_do_not_mix(operation):
    # The same count of weights, in another shape.
    model, other = (hd.Model(nn.Conv2d(2, kernel), (4, 4, 1)) for kernel in [(2, 3), (3, 2)])
    before = model.state_dict()
    assert_refused(lambda: getattr(model, operation)(other), hd.ShapeError, [operation, "weights"])
    assert_all_same(model.parameters, before)


# A clone draws noise of its own.
MODES = {"vision": "default", "actor": "evaluation"}


def train(model, optimizer, name):
    for seed in range(3):
        model.zero_gradient()
        model.backward(model.forward(CASES[name].inputs(model, seed), mode=MODES[name]))
        optimizer.step()
    return model, optimizer


def in_training(name, kind):
    model = CASES[name].build()
    options = {"weight_decay": 0.1, "decay": Not(Category("biases")), "clip_norm": 1}
    optimizer = {
        "adam": lambda: hd.optim.Adam(model, **options),
        "rltools": lambda: hd.optim.Adam.rltools(model, bias_lr_factor=3, **options),
        "sgd": lambda: hd.optim.SGD(model, momentum=0.5, nesterov=True, **options),
    }[kind]()
    train(model, optimizer, name)
    optimizer.lr, optimizer.update = 0.02, Category("weights")
    return model, optimizer


@pytest.mark.parametrize("clone", CLONES.values(), ids=CLONES)
@pytest.mark.parametrize("kind", ["adam", "rltools", "sgd"])
@pytest.mark.parametrize("name", MODES)
def test_a_cloned_pair_trains_on_alone(name, kind, clone):
    pair = in_training(name, kind)
    other, before = clone(pair), pair[0].state_dict()
    assert (type(other[1]), other[1].update, other[1].lr) == (type(pair[1]), Category("weights"), 0.02)
    train(*other, name)
    assert_all_same(pair[0].parameters, before)
    assert_all_same(other[0].parameters, train(*pair, name)[0].parameters)


def test_a_pair_trains_on_in_a_spawned_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name, kind in [("vision", "sgd"), ("actor", "adam")]:
            pair = in_training(name, kind)
            returned = pool.submit(train, *pair, name).result()
            train(*pair, name)
            assert_all_same(train(*returned, name)[0].parameters, train(*pair, name)[0].parameters)


@cases(PARAMETER_LAYOUTS)
def test_a_reset_optimizer_steps_like_a_new_one(case):
    model = with_gradients(case, "float32")
    if not model.select(Not(Category("constant"))):
        before = model.state_dict()
        hd.optim.Adam(model, weight_decay=0.1).step()
        assert_all_same(model.parameters, before)
        return
    used = hd.optim.Adam(model, 0.1)
    used.step()
    model.copy_gradient(with_gradients(case, "float32", seed=1))
    other = copy.deepcopy(model)
    used.reset()
    used.step()
    hd.optim.Adam(other, 0.1).step()
    assert_all_same(model.parameters, other.parameters)
