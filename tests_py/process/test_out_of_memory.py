"""Whatever does not fit the process's memory is refused, and the process goes on."""

import importlib
import io
import os
import pickle
import resource
import sys

import numpy as np
import pytest
from forking import isolated

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /proc")

LIMITS = {"RLIMIT_AS": "VmSize:", "RLIMIT_DATA": "VmData:"}
MIB = 2**20


def used(limit):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(LIMITS[limit])) * 1024


def leave(limit, mib):
    """Let the process grow by that much."""
    resource.setrlimit(getattr(resource, limit), (used(limit) + mib * MIB, resource.RLIM_INFINITY))


def fits(call):
    try:
        call()
    except hd.Error as error:
        assert isinstance(error, MemoryError), error
        return False
    return True


def table(mib, **options):
    return hd.Model(nn.LearnedVector(mib * MIB // 4), (1,), **options)


def large_requests(limit, folder):
    hd.set_num_threads(2)
    importlib.import_module("onnx")
    model, row = table(48), np.ones((1, 1), "float32")
    optimizer = hd.optim.SGD(model, momentum=0.9)
    model.save(f"{folder}/model")
    optimizer.save(f"{folder}/optimizer")
    wide = hd.Model(nn.Sequential(nn.Dense(4096), nn.Dense(1)), (1,))
    dense = hd.Model(nn.Dense(4096), (3072,), capability="forward")
    broad, recurrent = hd.Model(nn.Dense(2**16), (1,)), hd.Model(nn.LSTM(64), (1,))
    scaler, rows = hd.Model(nn.Standardize(), (1,)), np.ones((2**24, 1), "float32")
    state, expected = model.__getstate__(), wide.forward(row)
    # The holes that all this has left in Go's heap are filled first.
    leave(limit, 40)
    ballast = []
    while fits(lambda: ballast.append(table(16, capability="forward"))):
        pass
    calls = {
        "parameters": lambda: table(256, capability="forward"),
        "layers": lambda: hd.Model(nn.MLP(1, [1] * 60_000), (1,)),
        "tags": lambda: hd.Model(nn.Tagged(nn.MLP(1, [1] * 1000), *["t" * 256] * 256), (1,)),
        "copy": model.to,
        "moments": lambda: hd.optim.Adam(model),
        "tape": lambda: wide.forward(rows[: 2**16]),
        "state": lambda: recurrent.initial_state(2**20),
        "statistics": lambda: scaler.update_statistics(rows),
        "result": lambda: broad(rows[:1024]),
        "forward's result": lambda: broad.forward(rows[:1024]),
        "conversion": lambda: scaler(rows.view("int32")),
        "loss": lambda: hd.losses.mse(rows, rows),
        "state_dict": model.state_dict,
        "load_state_dict": lambda: model.load_state_dict(model.parameters),
        "init_weights": lambda: model.init_weights(1),
        "save": lambda: model.save(f"{folder}/model"),
        "save to a stream": lambda: model.save(io.BytesIO()),
        "load": lambda: hd.load(f"{folder}/model"),
        "load from a stream": lambda: hd.load(open(f"{folder}/model", "rb")),  # noqa: SIM115
        "pickle": lambda: pickle.dumps(model),
        "unpickle": lambda: hd.Model.__new__(hd.Model).__setstate__(state),
        "optimizer.save": lambda: optimizer.save(f"{folder}/optimizer"),
        "optimizer.load": lambda: optimizer.load(f"{folder}/optimizer"),
        "onnx": lambda: hd.export_onnx(dense, f"{folder}/model.onnx"),
        "rltools": lambda: hd.export_rltools(dense, f"{folder}/model.tar"),
        "esp32": lambda: hd.export_esp32(dense, f"{folder}/c", target="generic"),
        "int16": lambda: hd.export_esp32(dense, f"{folder}/c", target="generic", precision="int16"),
    }
    found = [name for name, call in calls.items() if fits(call)]
    assert not found, found
    assert (wide.output() == expected).all()
    optimizer.step()


@pytest.mark.parametrize("limit", LIMITS)
def test_every_large_request_is_refused_and_nothing_is_lost(limit, tmp_path):
    isolated(large_requests, limit, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "optimizer"]


def test_a_large_conversion_asks_for_its_pages(monkeypatch):
    core = hd._bridge.core
    check, asked = core.CheckWritable, []
    monkeypatch.setattr(core, "CheckWritable", lambda *array: asked.append(array[1]) or check(*array))
    for width in (2, 2**24):
        hd.Model(nn.Slice(0, 1), (width,))(np.zeros(width, "uint8"))
    assert asked == [64 * MIB]


def fill_and_drop(limit):
    leave(limit, 360)
    counts = []
    for mib in (32, 32, 32, 1, 1):
        held = []
        while fits(lambda: held.append(table(mib))):  # noqa: B023
            pass
        counts.append(2 * mib * len(held))
        held.append(held)  # Only Python's collector can free them now.
    assert 0 < counts[0] == min(counts), counts


@pytest.mark.parametrize("limit", LIMITS)
def test_dropped_models_make_room_again(limit):
    isolated(fill_and_drop, limit)


def small_work_in_a_full_heap(limit):
    small, wrong = hd.Model(nn.Dense(1), (1,)), np.ones((1, 2), "float32")
    held = [table(200, capability="forward"), table(200, capability="forward")]
    # Go's heap ends at a random place in an arena of 64 MiB. Grow it into the next one, and nearly fill that.
    start = used("RLIMIT_AS")
    while used("RLIMIT_AS") < start + 64 * MIB:
        held.append(table(3, capability="forward"))
    held.append(table(55, capability="forward"))
    del held[0]
    leave(limit, 40)
    count = len(held)
    for mib in (16, 4, 1):
        while fits(lambda: held.append(table(mib, capability="forward"))):  # noqa: B023
            pass
    assert len(held) > count
    # Neither a graph this small nor an error message asks for its memory.
    fits(lambda: hd.Model(nn.MLP(1, [1] * 1000), (1,)))
    for _ in range(100_000):
        with pytest.raises(hd.ShapeError):
            small(wrong)


@pytest.mark.parametrize("limit", LIMITS)
def test_models_leave_room_for_small_objects_and_garbage(limit):
    isolated(small_work_in_a_full_heap, limit)


def repeated_work(limit, folder):
    # After the first round there are too few new addresses for any block.
    for room in (2000, 100, 100):
        leave(limit, room)
        model = table(48, capability="forward")
        for _ in range(2):
            model.save(f"{folder}/model")
        del model
        hd.load(f"{folder}/model", capability="forward")


@pytest.mark.parametrize("limit", LIMITS)
def test_what_fitted_once_fits_again(limit, tmp_path):
    isolated(repeated_work, limit, tmp_path)


def late_threads(limit, room):
    hd.set_num_threads(1)
    model, rows = hd.Model(nn.Dense(64), (64,), capability="forward"), np.ones((2**15, 64), "float32")
    expected = model(rows)[0].copy()
    threads, start = len(os.listdir("/proc/self/task")), used(limit)
    leave(limit, int(room))
    hd.set_num_threads(48)
    # Go starts a thread only when all that it has are busy.
    while len(os.listdir("/proc/self/task")) < threads + 16:
        assert (model(rows)[0] == expected).all()
    # Go's heap may have grown by 64 MiB.
    assert used(limit) - start < 128 * MIB


@pytest.mark.parametrize("room", ["100", "4000"])
@pytest.mark.parametrize("limit", LIMITS)
def test_threads_that_start_under_a_limit_take_little_of_it(limit, room):
    isolated(late_threads, limit, room, GOMAXPROCS="48")
