"""Two real MPI ranks, against each other, one process and PyTorch. distributed_ranks.py is their side."""

import numpy as np
import pytest
from cuda_support import require_gpu
from distributed_ranks import DENSE, MODELS, NORMED, SAMPLING, STEPS, batch, find_gradient
from launching import launch, mpi_environment, read
from support import (
    assert_all_close,
    assert_all_same,
    assert_close,
    assert_same,
    copies,
    normal,
    run_python,
)

import hyperdrone as hd

SCENES = [
    *("training", "traffic", "unequal", "mismatches", "actor", "noise", "standardize", "batch_norm"),
    *("not_finite", "partial", "resumed", "no_parameters", "manual", "same_seed"),
]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return mpi_environment(tmp_path_factory.mktemp("mpi"))


@pytest.fixture(scope="module")
def ranks(environment, tmp_path_factory):
    """Maps each scene to the two ranks' results, all from one launch."""
    folder = tmp_path_factory.mktemp("ranks")
    done = launch(environment, folder, *SCENES)
    assert done.returncode == 0, done.stdout + done.stderr
    return {scene: read(folder, scene) for scene in SCENES}


def joined_gradient(layers=DENSE, leading=(12,), dtype="float32"):
    model = hd.Model(layers, (5,), dtype=dtype).to(dtype="float64")
    find_gradient(model, *batch(0, leading, dtype))
    return copies(model.gradients)


@pytest.mark.parametrize("name", MODELS)
def test_ranks_stay_identical_and_match_one_process_on_the_joined_batch(ranks, name, dtype):
    (gradients, parameters), other = (results[name, dtype] for results in ranks["training"])
    assert_all_same(gradients, other[0])
    assert_all_same(parameters, other[1])
    layers, leading = MODELS[name]
    assert_all_close(gradients, joined_gradient(layers, leading, dtype), dtype)
    model = hd.Model(layers, (5,), dtype=dtype).to(dtype="float64")
    optimizer = hd.optim.Adam(model, 0.01, eps=1e-3, clip_norm=0.5)
    for step in range(STEPS):
        find_gradient(model, *batch(step, leading, dtype))
        optimizer.step()
    assert_all_close(parameters, model.state_dict(), dtype)


def test_the_average_is_pytorchs_gradient_of_the_joined_batch(ranks, dtype):
    import torch

    start = hd.Model(DENSE, (5,), dtype=dtype).state_dict()
    leaves = {name: torch.tensor(a, dtype=torch.float64, requires_grad=True) for name, a in start.items()}
    w1, b1, w2, b2, w3, b3 = leaves.values()
    x, target = (torch.tensor(a, dtype=torch.float64) for a in batch(0, dtype=dtype))
    torch.nn.functional.mse_loss(((x @ w1.T + b1).tanh() @ w2.T + b2).tanh() @ w3.T + b3, target).backward()
    expected = {name: leaf.grad.numpy() for name, leaf in leaves.items()}
    assert_all_close(ranks["training"][1]["dense", dtype][0], expected, dtype)


def test_one_all_reduce_works_on_the_models_own_memory_and_only_a_huge_one_is_cut(ranks):
    first, second = (results["own"] for results in ranks["traffic"])
    mean = {name: (first[name] + second[name]) / 2 for name in first}
    for results in ranks["traffic"]:
        [(in_place, start, size)], whole = results["whole"]
        assert in_place and start == results["address"]
        calls, pieces = results["pieces"]
        assert calls == [(True, start + at, min(1000, size - at)) for at in range(0, size, 1000)]
        assert_all_same(whole, mean)
        assert_all_same(pieces, mean)


def test_unequal_batches_match_the_joined_one_when_dy_is_scaled(ranks):
    for gradients in ranks["unequal"]:
        assert_all_close(gradients, joined_gradient(), "float32")


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("size", hd.ShapeError, ["layers", "(32, 32)", "rank 1 has", "(32, 64)"]),
        ("activation", hd.ShapeError, ["layers", "tanh"]),
        ("input", hd.ShapeError, ["input shapes", "(5,)", "(6,)"]),
        ("dtype", hd.ArgumentError, ["rank 0 has float32", "rank 1 has float64"]),
        ("unchecked", hd.CallOrderError, ["needs a broadcast"]),
        ("other comm", hd.CallOrderError, ["on this communicator"]),
        ("roots", hd.ArgumentError, ["differ in root"]),
        ("root", hd.ArgumentError, ["on rank 1", "from 0 to 1, got 2"]),
        ("no model", hd.ArgumentError, ["on rank 1", "NoneType"]),
        ("no optimizer", hd.ArgumentError, ["optimizer", "rank 1 has none"]),
        ("foreign optimizer", hd.ArgumentError, ["on rank 1", "trains this model"]),
        ("settings", hd.ArgumentError, ["weight_decay", "0.25"]),
        ("null", hd.ArgumentError, ["not in the communicator"]),
        ("no comm", hd.ArgumentError, ["comm", "got int"]),
        ("capability", hd.CapabilityError, ['"gradient"', "rank 1"]),
        ("stale", hd.CallOrderError, ["new forward"]),
        ("swapped", hd.CallOrderError, ["different models"]),
        ("own lr", hd.CallOrderError, ["come apart", "0.weights", "broadcast"]),
    ],
)
def test_a_mistake_gives_every_rank_the_same_error(ranks, case, kind, words):
    first, second = (errors[case] for errors in ranks["mismatches"])
    assert isinstance(first, kind) and isinstance(second, kind)
    assert str(first) == str(second) and all(word in str(first) for word in words), first


def test_a_forward_model_that_has_run_follows_a_broadcast_from_another_root(ranks):
    expected = hd.Model(DENSE, (5,), seed=1).to(dtype="float64")(batch(0)[0])
    for rows, row in ranks["actor"]:
        assert_close(rows, expected, "float32")
        assert_close(row, expected[0], "float32")


def test_each_rank_keeps_its_own_noise(ranks):
    (sample, mean), (other_sample, other_mean) = ranks["noise"]
    assert_same(mean, other_mean)
    assert (sample != other_sample).all()
    other = hd.Model(SAMPLING, (5,), seed=1)
    other.copy_from(hd.Model(SAMPLING, (5,)))
    assert_same(other_sample, other.forward(batch(0)[0]))


def test_ranks_with_one_seed_draw_different_noise(ranks):
    first, second = ranks["same_seed"]
    assert_same(first, hd.Model(SAMPLING, (5,)).forward(batch(0)[0]))
    assert (first != second).all()


def test_standardize_gets_the_roots_count_and_must_then_get_the_same_rows(ranks):
    (together, apart), (other_together, other_apart) = ranks["standardize"]
    assert_all_same(together, other_together)
    rows = np.concatenate([normal(20, 5) + 3, batch(0)[0]], dtype="float64")
    assert_close(together["0.mean"], rows.mean(0), "float32")
    assert_close(together["0.precision"], 1 / rows.std(0), "float32")
    assert isinstance(apart, hd.CallOrderError) and "'0.mean'" in str(apart)
    assert str(apart) == str(other_apart)


def test_batch_norm_uses_each_ranks_own_batch_until_a_broadcast(ranks):
    (gradients, trained, after), (_, other_trained, other_after) = ranks["batch_norm"]
    model = hd.Model(NORMED, (5,)).to(dtype="float64")
    for x, target in zip(*(np.split(a, 2) for a in batch(0)), strict=True):
        model.backward(hd.losses.mse(model.forward(x), target)[1] / 2)
    assert_close(gradients["0.weights"], model.gradients["0.weights"], "float32")
    assert np.abs(gradients["0.weights"] - joined_gradient(NORMED)["0.weights"]).max() > 0.01
    differing = {name for name in trained if (trained[name] != other_trained[name]).any()}
    assert differing == {"1.running_mean", "1.running_var"}
    assert_all_same(after, trained)
    assert_all_same(other_after, trained)


def test_all_ranks_refuse_a_step_when_ones_gradient_is_not_finite(ranks):
    for errors, change, _ in ranks["not_finite"]:
        assert [type(error) for error in errors] == [hd.NotFiniteError] * 2 and change == 0
    assert_all_same(*(later for _, _, later in ranks["not_finite"]))


def test_one_ranks_partial_gradient_stops_every_ranks_step(ranks):
    for error, change, _ in ranks["partial"]:
        assert type(error) is hd.CallOrderError and change == 0
    assert_all_same(*(later for _, _, later in ranks["partial"]))


def test_a_run_resumes_bit_for_bit_from_the_roots_files(ranks):
    for straight, resumed in ranks["resumed"]:
        assert_all_same(resumed, straight)


def test_a_model_may_have_no_parameters(ranks):
    assert ranks["no_parameters"] == [0, 0]


def test_the_manuals_program_learns(ranks):
    (loss, parameters), (other_loss, other_parameters) = ranks["manual"]
    assert loss != other_loss and max(loss, other_loss) < 0.05  # from about 0.43
    assert_all_same(parameters, other_parameters)


def test_other_kernels_give_a_warning_and_an_exception_on_one_rank_ends_the_job(environment, tmp_path):
    done = launch(environment, tmp_path, "kernels", "crash", second=["-env", "HYPERDRONE_CPU", "generic"])
    assert done.returncode != 0 and (tmp_path / "raising").exists(), done.stderr
    assert "TIMED OUT" not in done.stdout + done.stderr and not list(tmp_path.glob("crash.*"))
    (level, first), (_, second) = read(tmp_path, "kernels")
    assert first == second and len(first) == (level != "generic")
    assert all("rank 1 has generic" in warning and "drift" in warning for warning in first)


def test_a_gpus_gradient_goes_through_the_host(environment, tmp_path):
    require_gpu()
    done = launch(environment, tmp_path, "gpu")
    assert done.returncode == 0, done.stdout + done.stderr
    first, second = read(tmp_path, "gpu")
    assert_all_same(first, second)
    assert_all_close(first, joined_gradient(), "float32")


def test_mpi_is_loaded_on_first_use_and_a_bad_setup_is_explained(environment):
    code = """
        import os, sys
        import hyperdrone as hd

        def attempt(**options):
            try:
                hd.distributed.broadcast(hd.Model(hd.nn.Dense(1), (1,)), **options)
                print("fine")
            except hd.Error as error:
                print(error)

        print("mpi4py" in sys.modules)
        sys.modules["mpi4py"] = None
        attempt()
        del sys.modules["mpi4py"], os.environ["MPI4PY_MPIABI"]
        os.environ["MPI4PY_LIBMPI"] = "absent.so"
        attempt()
        os.environ["MPI4PY_MPIABI"] = "mpich"
        attempt()
        from mpi4py import MPI
        os.environ["OMPI_COMM_WORLD_SIZE"] = "2"
        attempt()
        attempt(comm=MPI.COMM_SELF)
        MPI.Finalize()
        attempt()
    """
    imported, package, library, plain, launcher, alone, late = run_python(code, **environment).splitlines()
    assert (imported, plain, alone) == ("False", "fine", "fine")
    assert "pip install mpi4py" in package
    assert "install Open MPI or MPICH" in library and "absent.so" in library
    assert "OMPI_COMM_WORLD_SIZE is 2, but MPI sees one rank" in launcher
    assert "MPI is not running" in late
