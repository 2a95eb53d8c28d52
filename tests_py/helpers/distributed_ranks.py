"""What each of two ranks does for test_distributed.py: `distributed_ranks.py FOLDER SCENE...`.

Each scene's result is pickled into the folder, and the tests judge it.
"""

import contextlib
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from manual import imports, samples
from support import address, copies, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone.distributed import average_gradient, broadcast

# The layers, and the joined batch's leading axes. The last of these is split among the ranks.
MODELS = {
    "dense": (nn.MLP(3, (32, 32), "tanh"), (12,)),
    "recurrent": (nn.Sequential(nn.Dense(8, "tanh"), nn.GRU(8), nn.LSTM(8), nn.Dense(3)), (6, 12)),
}
DENSE = MODELS["dense"][0]
SCALED = nn.Sequential(nn.Standardize(), nn.Dense(3))
NORMED = nn.Sequential(nn.Dense(3), nn.BatchNorm())
SAMPLING = nn.Sequential(nn.Dense(4), nn.SampleAndSquash())
STEPS = 10


def batch(step, leading=(12,), dtype="float32"):
    return normal(*leading, 5, seed=step, dtype=dtype), normal(*leading, 3, seed=step, dtype=dtype)


def find_gradient(model, x, target, scale=1):
    model.zero_gradient()
    model.backward(scale * hd.losses.mse(model.forward(x), target)[1])


def own_gradient(model, step=0, leading=(12,)):
    find_gradient(model, *(np.split(a, 2, axis=-2)[rank] for a in batch(step, leading, model.dtype)))


def train(model, optimizer, steps, leading=(12,)):
    for step in steps:
        own_gradient(model, step, leading)
        average_gradient(model)
        optimizer.step()
    return model.state_dict()


def shared(layers=DENSE, **settings):
    model = hd.Model(layers, (5,), seed=rank, **settings)
    broadcast(model)
    return model


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except hd.Error as error:
        return error


def training():
    results = {}
    for name, (layers, leading) in MODELS.items():
        for dtype in ("float32", "float64"):
            model = shared(layers, dtype=dtype)
            own_gradient(model, 0, leading)
            average_gradient(model)
            first = copies(model.gradients)
            optimizer = hd.optim.Adam(model, 0.01, eps=1e-3, clip_norm=0.5)
            results[name, dtype] = first, train(model, optimizer, range(STEPS), leading)
    return results


def traffic():
    class Spy(MPI.Intracomm):
        def Allreduce(self, send, receive):
            calls.append((send is MPI.IN_PLACE, address(receive), receive.nbytes))
            super().Allreduce(send, receive)

    model, results = shared(), {}
    results["address"] = min(map(address, model.gradients.values()))
    usual = hd._training.distributed._MOST_BYTES
    for name, hd._training.distributed._MOST_BYTES in (("pieces", 1000), ("whole", usual)):
        calls = []
        own_gradient(model)
        results["own"] = copies(model.gradients)
        average_gradient(model, comm=Spy(world))
        results[name] = calls, copies(model.gradients)
    return results


def unequal():
    model = shared()
    x, target = (np.split(a, [3])[rank] for a in batch(0))
    find_gradient(model, x, target, len(x) * world.size / world.allreduce(len(x)))
    average_gradient(model)
    return copies(model.gradients)


def mismatches():
    results = {}
    for name, (layers, shape, dtype) in {
        "size": (nn.MLP(3, (32, 64), "tanh"), (5,), "float32"),
        "activation": (nn.MLP(3, (32, 32), "relu"), (5,), "float32"),
        "input": (DENSE, (6,), "float32"),
        "dtype": (DENSE, (5,), "float64"),
    }.items():
        model = hd.Model(layers, shape, seed=1, dtype=dtype) if rank else hd.Model(DENSE, (5,))
        before = model.to()
        results[name] = refusal(broadcast, model)
        results["unchecked"] = refusal(average_gradient, model)
        assert model.abs_diff(before) == 0
    model = shared()
    adam = hd.optim.Adam(model)
    results["roots"] = refusal(broadcast, model, root=rank)
    results["root"] = refusal(broadcast, model, root=2 * rank)
    results["no model"] = refusal(broadcast, None if rank else model)
    results["no optimizer"] = refusal(broadcast, model, None if rank else adam)
    results["foreign optimizer"] = refusal(broadcast, model.to() if rank else model, adam)
    results["settings"] = refusal(broadcast, model, hd.optim.Adam(model, weight_decay=rank / 4))
    results["null"] = refusal(broadcast, model, comm=MPI.COMM_NULL)
    results["no comm"] = refusal(average_gradient, model, comm=0)
    results["capability"] = refusal(average_gradient, shared(capability="forward" if rank else "gradient"))
    model.forward(batch(0)[0])
    broadcast(model)
    results["stale"] = refusal(model.backward, batch(0)[1])
    results["swapped"] = refusal(average_gradient, [shared(), shared()][rank])
    results["own lr"] = refusal(train, model, hd.optim.Adam(model, 0.01 * (1 + rank)), range(2))
    alone = world.Split(rank)
    broadcast(model, comm=alone)
    alone.Free()
    results["other comm"] = refusal(average_gradient, model, comm=world.Dup())
    return results


def actor():
    model = hd.Model(DENSE, (5,), seed=rank, capability="gradient" if rank else "forward")
    x = batch(0)[0]
    model(x), model(x[0])  # which packs the weights
    broadcast(model, root=1)
    return model(x), model(x[0])


def noise():
    model = shared(SAMPLING)
    return model.forward(batch(0)[0]), model(batch(0)[0])


def standardize():
    model = hd.Model(SCALED, (5,), seed=rank)
    model.update_statistics(normal(20 + 30 * rank, 5) + 3)
    broadcast(model)
    x = np.split(batch(0)[0], 2)[rank]
    model.update_statistics(np.concatenate(world.allgather(x)))
    together = model.state_dict()
    model.update_statistics(x)
    return together, refusal(train, model, hd.optim.SGD(model), [0])


def same_seed():
    model = hd.Model(SAMPLING, (5,))
    broadcast(model)
    return model.forward(batch(0)[0])


def batch_norm():
    model = shared(NORMED)
    own_gradient(model)
    average_gradient(model)
    gradients = copies(model.gradients)
    trained = train(model, hd.optim.Adam(model), range(3))
    broadcast(model)
    return gradients, trained, model.state_dict()


def not_finite():
    model, results = shared(), []
    optimizer, before = hd.optim.Adam(model), model.to()
    for value in (np.nan, np.inf):
        own_gradient(model)
        if rank:
            next(iter(model.gradients.values()))[0, 0] = value
        average_gradient(model)
        results.append(refusal(optimizer.step))
    return results, model.abs_diff(before), train(model, optimizer, [0])


def partial():
    model = shared()
    optimizer, before = hd.optim.Adam(model), model.to()
    own_gradient(model)
    if rank:
        model._call(hd._bridge.native.MARK_PARTIAL)  # as an interrupted backward pass does
    average_gradient(model)
    return refusal(optimizer.step), model.abs_diff(before), train(model, optimizer, [0])


def resumed():
    model = shared()
    optimizer = hd.optim.Adam(model, 0.01)
    train(model, optimizer, range(3))
    if rank == 0:
        model.save(folder / "model")
        optimizer.save(folder / "optimizer")
    straight = train(model, optimizer, range(3, 6))
    model = hd.Model(DENSE, (5,), seed=10 + rank)
    optimizer = hd.optim.Adam(model)
    if rank == 0:
        model.copy_from(hd.load(folder / "model"))
        optimizer.load(folder / "optimizer")
    broadcast(model, optimizer)
    return straight, train(model, optimizer, range(3, 6))


def no_parameters():
    model = shared(nn.Activation("tanh"))
    average_gradient(model)
    return model.gradient_norm()


def manual():
    names = imports()
    with contextlib.chdir(folder):
        for sample in samples("docs/distributed.md"):
            if sample.language == "python":
                sample.execute(names)
    x, resumed, scaled = names["x"], names["model"], names["scaled"]
    return hd.losses.mse(resumed(x), np.sin(x))[0], resumed.state_dict() | {
        "mean": scaled.state_dict()["0.mean"]
    }


def gpu():
    model = hd.Model(DENSE, (5,), seed=rank, device="cuda")
    broadcast(model)
    own_gradient(model)
    average_gradient(model)
    return copies(model.gradients)


def kernels():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        shared()
    return hd.cpu_level(), [str(warning.message) for warning in caught]


def crash():
    warnings.simplefilter("ignore")
    model = shared()
    if rank:
        (folder / "raising").touch()  # as the abort may cut the traceback off
        raise RuntimeError("the simulator broke")
    average_gradient(model)


if __name__ == "__main__":
    from mpi4py import MPI

    world, folder = MPI.COMM_WORLD, Path(sys.argv[1])
    rank = world.rank
    warnings.simplefilter("error")
    hd.set_num_threads(1)
    for scene in sys.argv[2:]:
        (folder / f"{scene}.{rank}").write_bytes(pickle.dumps(globals()[scene]()))
