"""Children forked after use. Each scenario runs in a new interpreter."""

import ctypes
import os
import pickle
import resource
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from cases import POLICY
from forking import assert_names_spawn, in_child, isolated
from numpy.testing import assert_equal
from support import assert_refused, assert_same, copies, normal, run, run_python, tool
from test_out_of_memory import leave

import hyperdrone as hd
from hyperdrone import nn

SCENARIOS = []

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it relies on Linux's loader")


def scenario(function):
    SCENARIOS.append(function)
    return function


class Learner:
    """Holds every kind of thing that a call changes."""

    def __init__(self, optimizer, **settings):
        memory = nn.GRU(8, auto_reset_after=3)
        layers = nn.Sequential(nn.Standardize(), memory, nn.Dense(4), nn.SampleAndSquash())
        self.model = hd.Model(layers, 5, seed=3, **settings)
        self.model.metadata = hd.Metadata(control_rate=100, notes={str(i): "kept" for i in range(20)})
        self.optimizer, self.state = optimizer(self.model), self.model.initial_state(2)
        self.views, self.steps = dict(self.model.parameters), 0

    def learn(self):
        model, x = self.model, normal(2, 2, 5, seed=self.steps)
        self.steps += 1
        model.update_statistics(x)
        y = model.forward(x, state=self.state, noise=x[..., :2])
        model.backward(y)
        self.optimizer.step()
        self.optimizer.lr *= 0.9
        self.views["2.biases"] += 0.01
        return y, model(x), copies(self.views), copies(model.gradients), model.metadata


def learners():
    weights = hd.selectors.Category("weights")
    return [
        Learner(lambda m: hd.optim.Adam(m, 0.01, betas=(0.8, 0.9), weight_decay=0.1, update=weights)),
        Learner(lambda m: hd.optim.SGD(m, 0.01, momentum=0.5, nesterov=True, clip_norm=1), dtype="float64"),
        Learner(hd.optim.Adam.rltools, matmul="bfloat16"),
    ]


@scenario
def generations_go_on_where_their_parents_were():
    inherited, unforked = learners(), learners()
    expected = [[learner.learn() for learner in unforked] for _ in range(6)]

    def generation(n):
        results = [[learner.learn() for learner in inherited]]
        if n == 1:  # One in between never calls.
            return results + in_child(lambda: in_child(lambda: generation(0)))
        return results + in_child(lambda: generation(n - 1)) if n else results

    assert_equal(generation(5), expected)
    assert_equal([learner.learn() for learner in inherited], expected[1])


@scenario
def a_child_builds_loads_and_drops():
    x, image = normal(40, 30, 22), normal(2, 8, 8, 3)
    model = hd.Model(POLICY, 22)
    packed = hd.Model(nn.Conv2d(16, 3, normalization="batch"), (8, 8, 3), capability="forward")
    pickled, many = pickle.dumps(model), [hd.Model(nn.Dense(1), 1, seed=seed) for seed in range(100)]
    orphans = [hd.Model(POLICY, 22).initial_state(2), hd.Model(POLICY, 22).parameters["0.weights"]]
    packed(image)

    def use():
        del many[::3]  # before the first call, and after it
        results = [pickle.loads(pickled)(x), packed(image), model.to(dtype="float64")(x)]
        del many[::3]
        many.extend(hd.Model(nn.Dense(1), 1, seed=seed) for seed in range(100, 200))
        hd.Model(nn.Dense(1024), 1024)  # Dropping a large model runs Go's collector.
        orphans[0].copy().reset()
        return [*results, model(x), orphans[1].copy(), [m([1.0]) for m in many]]

    assert_equal(in_child(use), use())


@scenario
def a_backward_pass_needs_the_childs_own_forward():
    model, x = hd.Model(nn.Dense(3), 3), normal(2, 3)
    model.forward(x)

    def refused():
        for call in (lambda: model.backward(x), lambda: model.backward_input(x), model.output):
            with pytest.raises(hd.CallOrderError):
                call()

    in_child(refused)
    model.backward(x)


@contextmanager
def repeating(*calls):
    done = threading.Event()

    def repeat(call):
        while not done.is_set():
            call()

    threads = [threading.Thread(target=repeat, args=[call], daemon=True) for call in calls]
    for thread in threads:
        thread.start()
    try:
        yield
        assert all(thread.is_alive() for thread in threads)
    finally:
        done.set()
        for thread in threads:
            thread.join()


class Counter:
    """Each step takes 1 from every weight, so half a step shows."""

    def __init__(self):
        self.model = hd.Model(nn.Dense(1024), 1024)
        self.model.parameters["weights"], self.model.gradients["weights"] = 0, 1
        self.step = hd.optim.SGD(self.model, 1).step

    def check(self):
        before = self.model.parameters["weights"][0, 0]
        self.step()
        assert (self.model.parameters["weights"] == before - 1).all()


@scenario
def a_busy_parent_hands_over_whole_steps(forks=12):
    counter, model, x = Counter(), hd.Model(POLICY, 22), normal(40, 30, 22)
    y = model(x)

    def child():
        counter.check()
        assert_equal([model(x), model.forward(x), hd.Model(POLICY, 22)(x)], [y] * 3)
        model.backward(y)
        assert hd.Model(nn.Dense(2), 3).parameters["weights"].shape == (2, 3)

    def collect():
        assert hd.Model(nn.Dense(1024), 1024).parameters

    with repeating(counter.step, lambda: model(x), lambda: model.backward_input(model.forward(x)), collect):
        for _ in range(forks):
            in_child(child)


@scenario
def an_unannounced_fork_refuses_what_it_cut_in_two():
    counter, python = Counter(), ctypes.PyDLL(None)

    def fork():
        time.sleep(0.001)
        python.PyOS_BeforeFork()
        hd._bridge.native.after_fork_in_parent()  # Python needs the notice, but we are not to have it.
        pid = python.fork()
        (python.PyOS_AfterFork_Parent if pid else python.PyOS_AfterFork_Child)()
        return pid

    def was_cut():
        assert hd.Model(nn.Dense(2), 3)(np.zeros(3)).shape == (2,)
        try:
            counter.check()
        except hd.DeviceError:
            assert_names_spawn(counter.step, lambda: counter.model(np.zeros(1024, np.float32)))
            return in_child(lambda: assert_names_spawn(counter.step)) is None
        return False

    assert not in_child(was_cut, fork)
    with repeating(counter.step):
        assert any(in_child(was_cut, fork) for _ in range(200))


@scenario
def a_child_that_cannot_load_says_so_and_may_try_again():
    model, x = hd.Model(nn.Dense(3), 3), normal(3)

    def limited():
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))
        assert_names_spawn(lambda: model(x), model.zero_gradient, lambda: hd.Model(nn.Dense(3), 3))
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        return model(x)

    assert_equal(in_child(limited), model(x))


@scenario
def a_fork_does_not_wait_for_a_call_that_changes_nothing():
    model, x = hd.Model(nn.Dense(3), 3), normal(3)
    building = threading.Thread(target=hd.Model, args=[nn.Dense(4000, init="orthogonal"), 4000], daemon=True)
    building.start()
    time.sleep(0.1)
    assert_equal(in_child(lambda: model(x)), model(x))
    assert building.is_alive()


@scenario
def a_fork_may_come_while_handles_are_made():
    model, x, held = hd.Model(nn.GRU(3), 3), normal(1, 1, 3), []
    y = model(x)

    def child():
        fresh = [model.initial_state(1) for _ in range(50)]
        return [model(x, state=state) for state in held[-50:] + fresh][-50:]

    with repeating(lambda: held.append(model.initial_state(1)), model.to, lambda: hd.optim.Adam(model)):
        for _ in range(4):
            assert_equal(in_child(child), [y] * 50)


@scenario
def a_child_makes_its_own_unroll():
    model = hd.Model(nn.Sequential(nn.Dense(5, "tanh"), nn.GRU(4), nn.Dense(2)), 2, dtype="float64")
    x, dy = normal(6, 3, 2), normal(3, 2, seed=1)

    def stepped():
        unroll = model.unroll()
        for step in x:
            unroll.forward(step)
        return unroll

    def child():
        assert_refused(lambda: inherited.backward(dy), hd.DeviceError, ["make a new one"])
        return stepped().backward(dy)

    inherited = stepped()
    assert_same(in_child(child), inherited.backward(dy))


@scenario
def a_child_without_room_for_a_runtime_says_so_and_may_try_again():
    if sys.platform != "linux":
        return
    model, x = hd.Model(nn.Dense(3), 3), normal(3)

    def limited(limit, too_little, enough):
        leave(limit, too_little)
        assert_names_spawn(lambda: model(x), lambda: hd.Model(nn.Dense(3), 3))
        leave(limit, enough)
        return model(x)

    def without_threads():  # Root is exempt from ulimit -u, so each thread gets a stack that cannot be had.
        libc, attributes = ctypes.CDLL(None), (ctypes.c_long * 16)()
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
        assert libc.pthread_setattr_default_np(attributes) == 0
        assert_names_spawn(lambda: model(x))

    in_child(without_threads)
    assert_equal(in_child(lambda: limited("RLIMIT_AS", 1180, 2000)), model(x))
    assert_equal(in_child(lambda: limited("RLIMIT_DATA", 20, 400)), model(x))


@pytest.mark.parametrize("function", SCENARIOS, ids=lambda function: function.__name__)
def test_that(function):
    isolated(function)


def settings():
    hd.set_num_threads(7)
    del os.environ["HYPERDRONE_CPU"]

    def read():
        return hd.get_num_threads(), hd.cpu_level()

    assert in_child(lambda: (read(), in_child(read))) == ((7, "generic"),) * 2


def test_settings_are_inherited():
    isolated(settings, HYPERDRONE_CPU="generic")


def test_a_fork_may_follow_the_import_at_once():
    code = """
        import os, signal, sys
        import hyperdrone as hd
        pid = os.fork()
        signal.alarm(60)
        assert hd.Model(hd.nn.Dense(2), 3)([1, 2, 3]).shape == (2,)
        sys.exit(pid and os.wait()[1] != 0)
    """
    run_python(code)


@linux_only
def test_the_thread_that_forked_may_end_in_the_child():
    code = """
        import os, signal, threading
        import hyperdrone as hd
        model = hd.Model(hd.nn.Dense(2), 3)

        def go_on(forker, y):
            while os.path.exists(f"/proc/self/task/{os.getpid()}/fd/1"):
                forker.join(0.001)
            os._exit(int((model([1, 2, 3]) != y).any()))

        def fork():
            y = model([1, 2, 3])
            if os.fork():
                print(os.wait()[1])
            else:
                signal.alarm(60)
                threading.Thread(target=go_on, args=[threading.current_thread(), y]).start()

        thread = threading.Thread(target=fork)
        thread.start()
        thread.join()
    """
    assert run_python(code) == "0\n"


def replaced():
    model, x = hd.Model(nn.Dense(3), 3), normal(3)
    extension = Path(hd._bridge.native.__file__)
    assert extension.is_relative_to(os.environ["COPY"])
    extension.unlink()
    extension.write_text("another version")
    assert_equal(in_child(lambda: model(x)), model(x))


def test_an_upgrade_on_disk_does_not_reach_a_child(tmp_path):
    shutil.copytree(Path(hd.__file__).parent, tmp_path / "hyperdrone")
    code = "import sys; sys.path.insert(0, sys.argv[1]); import test_fork; test_fork.replaced()"
    run_python(code, str(tmp_path), COPY=str(tmp_path))


def from_disk():
    model, x = hd.Model(nn.Dense(3), 3), normal(3)
    y, mapped = in_child(lambda: (model(x), Path("/proc/self/maps").read_text()))
    assert_equal(y, model(x))
    assert os.environ["TMPDIR"] + "/hyperdrone-" in mapped


@linux_only
def test_a_temporary_file_serves_where_files_in_memory_are_missing(tmp_path):
    source, library, folder = tmp_path / "mock.c", tmp_path / "mock.so", tmp_path / "temporary"
    source.write_text("""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        void *dlopen(const char *path, int flags) {
            if (path && strstr(path, "/proc/")) return 0;
            return ((typeof(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(path, flags);
        }
    """)
    run(tool("cc"), "-shared", "-fPIC", source, "-o", library, "-ldl")
    folder.mkdir()
    isolated(from_disk, LD_PRELOAD=str(library), TMPDIR=str(folder))
    assert not any(folder.iterdir())
