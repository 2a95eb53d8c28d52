"""A state machine: any sequence of calls with awkward or wrong arguments, beside PyTorch.

Each call says beforehand whether it must succeed. The reference runs only then, so whatever a refused call
changed would show in a later comparison.
"""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from awkward import Untouched, arrays, assert_near, examples, misfits, rarely, refuses, values_of
from cases import Case, as_tuple
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from reference import Reference, tensor

import hyperdrone as hd
from hyperdrone import nn

# Smooth activations, since rounding would put a kink on different sides in the two libraries.
EYE = nn.Sequential(nn.Conv2d(2, 2, activation="tanh"), nn.AvgPool2d())
MODELS = {
    "mlp": Case(nn.MLP(3, (5,), "tanh"), (3,)),
    "recurrent": Case(
        nn.Sequential(nn.GRU(4, learn_initial_state=True), nn.LSTM(2, auto_reset_after=3)), (3,)
    ),
    "two_inputs": Case(nn.Parallel(EYE, nn.Dense(2), head=nn.GRU(3)), [(3, 4, 2), (3,)]),
    "actor": Case(
        nn.Sequential(nn.Standardize(), nn.Dense(4, "tanh"), nn.SampleAndSquash()), (3,), samples=True
    ),
}
DTYPE = "float64"
PASSES = ["evaluate", "evaluate_step", "forward"]
BACKWARD_PASSES = ["backward", "backward_input", "backward_full"]
OTHERS = [
    *("ask_again", "reset_a_state", "copy_a_state"),
    *("step", "step", "step_on_a_broken_gradient", "zero_gradient"),
    *("forget", "load", "assign_one", "blend", "go_on_with_a_pickle"),
]
sizes = st.sampled_from([2, 1, 3, 1, 0])


def meant(name, values):
    """A Standardize's precision of 0 stands for 1."""
    return np.where(values == 0, 1, values) if name.endswith("precision") else values


class Calls(RuleBasedStateMachine):
    def __init__(self, name, capability, adam):
        super().__init__()
        self.case = MODELS[name]
        self.model = self.case.build(DTYPE, capability=capability)
        self.other = hd.Model(self.case.layers, self.case.input_shape, seed=5)
        self.reference = Reference(self.model)
        self.states, self.results, self.pending, self.optimizer = [], [], None, None
        self.trains = capability == "gradient"
        for p in self.reference.parameters.values():
            p.grad = torch.zeros_like(p)
        kind, settings = ("Adam", {"eps": 0.1}) if adam else ("SGD", {"momentum": 0.5})
        self.their_optimizer = getattr(torch.optim, kind)(
            self.reference.parameters.values(), 0.01, **settings
        )
        if self.trains:
            self.optimizer = getattr(hd.optim, kind)(self.model, 0.01, **settings)

    # One rule, because hypothesis switches most of many off in each run, and so would seldom train.
    @rule(data=st.data(), name=st.sampled_from(3 * (PASSES + BACKWARD_PASSES) + OTHERS))
    def act(self, data, name):
        if name in OTHERS:
            getattr(self, name)(data.draw)
        else:
            (self.run if name in PASSES else self.go_back)(data.draw, name)

    def argument(self, draw, shape, **more):
        """Return an array, and note if it is one that must be refused."""
        if rarely(draw):
            self.valid = False
            return draw(misfits(shape, DTYPE, **more))
        return draw(arrays(shape, DTYPE))

    def inputs(self, draw, leading):
        parts = [draw(arrays(leading + shape, DTYPE)) for shape in self.model.input_shapes]
        if rarely(draw):
            self.valid, i = False, draw(st.integers(0, len(parts) - 1))
            *row, last = self.model.input_shapes[i]
            wrong = [(), (*leading, *row, last + 1), (*leading, *row, 0), (*leading, *row, last, 1)]
            wrong += [(*leading[:-1], 7, *row, last)] * (len(parts) > 1)
            parts[i] = draw(arrays(draw(st.sampled_from(wrong)), DTYPE))
        return tuple(parts)

    def state(self, draw, batch):
        """Return a state and the reference's: mostly one that fits, and has a history if possible."""
        if rarely(draw):
            self.valid = False
            return draw(
                st.sampled_from([self.other.initial_state(batch), self.model.initial_state(batch + 1)])
            ), {}
        if not any(state.batch == batch for state, _ in self.states):
            self.states.append([self.model.initial_state(batch), {}])
            self.start_rows(self.states[-1][1], np.ones(batch, bool))
        return draw(st.sampled_from([pair for pair in self.states if pair[0].batch == batch]))

    def start_rows(self, carried, mask):
        for name in self.reference.parameters:
            if (prefix := name.removesuffix("initial_hidden_state")) != name:
                names = [n for n in (name, prefix + "initial_cell_state") if n in self.reference.parameters]
                initial = [self.reference.parameters[n].detach().clone() for n in names]
                parts, age = carried.get(prefix, (initial, 0))
                rows = torch.from_numpy(mask)[:, None]
                parts = [torch.where(rows, *pair) for pair in zip(initial, parts, strict=True)]
                carried[prefix] = parts, np.where(mask, 0, age)

    def call(self, method, *arguments, **options):
        given = [part for x in (*arguments, *options.values()) for part in as_tuple(x)]
        untouched = Untouched(*(x for x in given if x is not options.get("out") and type(x) is not hd.State))
        result = method(*arguments, **options) if self.valid else None
        assert self.valid or refuses(method, *arguments, **options)
        untouched.check()
        return result

    def run(self, draw, name):
        model, is_step = self.model, name == "evaluate_step"
        self.valid = name != "forward" or model.capability != "forward"
        rank = 1 if is_step else 2 if model.recurrent else draw(st.integers(0, 3))
        leading = tuple(draw(sizes) for _ in range(rank))
        x, shape, options, carried = self.inputs(draw, leading), leading + model.output_shape, {}, None
        if is_step or (model.recurrent and draw(st.booleans())):
            options["state"], carried = self.state(draw, leading[-1])
        if model.recurrent and not is_step and draw(st.booleans()):
            options["reset"] = self.argument(draw, leading, also_fine=[(*leading, 1)])
        if self.case.samples:
            options["noise"] = self.argument(draw, shape)
        if draw(st.booleans()):
            options["out"] = self.out(draw, shape)
        state = [options.pop("state")] if is_step else []
        y = self.call(getattr(model, name), x if len(x) > 1 else x[0], *state, **options)
        if not self.valid:
            return
        assert y.shape == shape and y.dtype == DTYPE and y is options.get("out", y)
        # A shallow copy shares the parameters, and keeps this call's graph to itself.
        reference, time = copy.copy(self.reference), (1,) * is_step
        if y.size:
            reset, noise = options.get("reset"), options.get("noise")
            expected = reference(
                tuple(values_of(part, DTYPE).reshape(time + np.shape(part)) for part in x),
                reset=None if reset is None else values_of(reset, bool),
                noise=None if noise is None else values_of(noise, DTYPE),
                state=carried,
            )
            assert_near(y, expected.reshape(shape), DTYPE)
        if name == "forward":
            self.pending = reference, leading, y.copy()
        # Nothing is borrowed, so the caller may reuse every array.
        for array in (y, *x, *options.values()):
            if type(array) is np.ndarray and array.flags.writeable:
                array[...] = array == 0
        self.results.append((y, y.copy()))

    def out(self, draw, shape):
        if not rarely(draw):
            return np.full(shape, np.nan)
        self.valid = False
        return draw(misfits(shape, DTYPE) | st.just(np.zeros(shape, np.float32)))

    def go_back(self, draw, name):
        model = self.model
        if self.pending is None and not rarely(draw):  # or nearly all backward passes would be refused
            self.run(draw, "forward")
        self.valid = self.pending is not None and (self.trains or name == "backward_input")
        reference, leading, _ = self.pending or (None, (2, 2), None)
        dy, options = self.argument(draw, leading + model.output_shape), {}
        if self.case.samples and draw(st.booleans()):
            options["d_log_prob"] = self.argument(draw, leading)
        dx = self.call(getattr(model, name), dy, **options)
        if not self.valid:
            return
        expected, gradients = [np.zeros(leading + shape) for shape in model.input_shapes], {}
        if math.prod(leading):
            expected, gradients = reference.backward(*(values_of(x, DTYPE) for x in (dy, *options.values())))
        if name != "backward":
            for ours, theirs in zip(as_tuple(dx), expected, strict=True):
                assert_near(ours, theirs, DTYPE, "dx")
                self.results.append((ours, ours.copy()))
        if name != "backward_input":
            for key, gradient in gradients.items():
                self.reference.parameters[key].grad += tensor(gradient)

    def ask_again(self, draw):
        if self.pending is not None:
            reference, _, y = self.pending
            np.testing.assert_array_equal(self.model.output(), y, strict=True)
            if self.case.samples and y.size:
                assert_near(self.model.log_prob(), reference.log_prob.detach().numpy(), DTYPE)

    def reset_a_state(self, draw):
        state, carried = self.state(draw, draw(sizes))
        self.valid = True
        mask = self.argument(draw, (state.batch,), also_fine=[(state.batch, 1)])
        if self.valid and np.asarray(mask).dtype.kind in "iu":
            mask = np.asarray(mask) != 0  # Integers that may be row indices are refused.
        self.call(state.reset, mask)
        if self.valid:
            self.start_rows(carried, values_of(mask, bool))

    def copy_a_state(self, draw):
        if self.states:
            state, carried = draw(st.sampled_from(self.states))
            self.states.append([state.copy(), dict(carried)])

    def step(self, draw):
        if self.trains:
            self.optimizer.step()
            self.their_optimizer.step()
            self.pending = None

    def step_on_a_broken_gradient(self, draw):
        if self.trains:
            view = self.model.gradients[self.model.select(hd.selectors.Category("weights"))[-1]]
            kept, view[0, 0] = view[0, 0], draw(st.sampled_from([np.nan, np.inf]))
            assert refuses(self.optimizer.step)
            view[0, 0] = kept

    def zero_gradient(self, draw):
        assert refuses(self.model.zero_gradient) != self.trains
        for p in self.reference.parameters.values():
            p.grad.zero_()

    def forget(self, draw):
        self.model.reset_forward_state()
        self.pending = None

    def assign(self, values):
        for name, value in values.items():
            self.reference.parameters[name].data = tensor(values_of(value, DTYPE))
        self.pending = None

    def load(self, draw):
        self.valid = True
        values = {name: 0.9 * view for name, view in self.model.parameters.items()}
        name = draw(st.sampled_from(list(values)))
        values[name] = self.argument(draw, values[name].shape)
        self.call(lambda _: self.model.load_state_dict(values), values[name])
        if self.valid:
            self.assign(values)

    def assign_one(self, draw):
        self.valid = self.model.capability != "forward"
        name = draw(st.sampled_from(list(self.reference.parameters)))
        shape = self.model.parameters[name].shape
        value = self.argument(draw, shape, also_fine=[()])
        before = self.model.parameters[name].tobytes()
        self.call(lambda value: self.model.parameters.__setitem__(name, value), value)
        if self.valid and self.model.parameters[name].tobytes() == before:
            np.testing.assert_array_equal(self.model.parameters[name], values_of(value, DTYPE))
        elif self.valid:
            self.assign({name: value})

    def blend(self, draw):
        rho = draw(st.sampled_from([0.0, 0.5, 0.9, 1.0, -0.1, 1.1]))
        source = draw(st.sampled_from(["other", "itself", "unlike"]))
        self.valid = 0 <= rho <= 1 and source != "unlike"
        source = {"other": self.other, "itself": self.model}.get(source) or hd.Model(nn.Dense(1), 1)
        self.call(lambda: self.model.polyak_update(source, rho))
        if self.valid:
            own, theirs = self.reference.state_dict(), self.other.to(dtype=DTYPE).state_dict()
            theirs = own if source is self.model else theirs
            self.assign({n: rho * meant(n, own[n]) + (1 - rho) * meant(n, theirs[n]) for n in own})

    def go_on_with_a_pickle(self, draw):
        old = self.model
        self.model, self.optimizer = pickle.loads(pickle.dumps((old, self.optimizer)))
        self.other, self.states, self.pending = old, [], None

    @invariant()
    def parameters_gradients_and_results_are_right(self):
        for name, p in self.reference.parameters.items():
            assert_near(
                meant(name, self.model.parameters[name]), meant(name, p.detach().numpy()), DTYPE, name
            )
            if self.trains:
                assert_near(self.model.gradients[name], p.grad.numpy(), DTYPE, f"gradient of {name}")
        assert all(np.array_equal(*pair) for pair in self.results)


@pytest.mark.parametrize(
    "setup",
    [
        *((name, "gradient", i % 2 == 0) for i, name in enumerate(MODELS)),
        ("actor", "backward", True),
        ("recurrent", "forward", True),
    ],
    ids=lambda setup: f"{setup[0]}-{setup[1]}",
)
def test_any_order_of_calls(setup):
    run_state_machine_as_test(lambda: Calls(*setup), settings=examples(10, stateful_step_count=30))
