"""RLtools' tar, HDF5 and header checkpoints: real ones, every layer type, and bad files."""

import copy
import io
import re

import h5py
import numpy as np
import pytest
import rltools_files as rl
from exported import Exported
from policies import EXAMPLE_TOLERANCE, POLICIES, policy_path, read_example
from rltools_files import as_hdf5, as_header, as_tar, chain, conv, dense, evaluate, noise, with_example
from support import assert_all_same, assert_refused

import hyperdrone as hd

HEADERS = ["raptor_px4_hexfloat.h", "l2f_sac_relu_bytes.h", "crazyflie_2024_legacy.h"]


def load(data):
    return hd.load(io.BytesIO(data))


def assert_unusable(data, *words):
    assert_refused(lambda: load(data), hd.FileError, ["the file object", *words])


def real_example(path):
    if path.suffix == ".tar":
        return read_example(path)
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file["example/input"][()], file["example/output"][()]
    # The example's two arrays come last.
    arrays = re.findall(r"memory\[\] = \{(.*?)\};\s*using .*?unsigned long, ([\d, ]*\d)", path.read_text())
    result = []
    for values, axes in arrays[-2:]:
        if "0X" in values:
            array = np.array([float.fromhex(value[:-1]) for value in values.split(", ")], "float32")
        else:
            array = np.frombuffer(bytes(map(int, values.split(", "))), "<f4")
        result.append(array.reshape([1, *map(int, axes.split(", "))][-3:]))
    return result


@pytest.mark.parametrize("name", [*POLICIES, "raptor_2025.h5", *HEADERS])
def test_a_real_file_reproduces_its_example_and_again_as_c(name, tmp_path):
    path = policy_path(name)
    model, (x, y) = hd.load(path), real_example(path)
    assert np.abs(model(x) - y).max() < EXAMPLE_TOLERANCE
    policy = Exported(model, tmp_path, optimize="-O2")
    assert policy.self_test() == 0
    for row in range(x.shape[1]):
        assert np.abs(policy.episode(x[:, row]) - y[:, row]).max() < EXAMPLE_TOLERANCE


@pytest.mark.parametrize("name", HEADERS)
def test_a_reformatted_header_is_the_same_and_a_cut_one_is_refused(name):
    text, model = policy_path(name).read_text(), hd.load(policy_path(name))
    spaced = text.replace(", ", "\n\t,").replace("::", " :: ").replace("{", "\n{\n").replace("\n", "\r\n")
    joined = re.sub(r"\s+", " ", re.sub("//.*", "", text))
    for variant in ("\ufeff" + "// A licence.\n" * 999 + spaced, joined):
        again = load(variant.encode())
        assert again.layers == model.layers
        assert_all_same(again.parameters, model.parameters)
    for size in (len(text) // 3, len(text) // 7):
        assert_unusable(text[:size].encode(), "truncated")


def block(n, out, stride):
    layer = {
        "type": "resnet_block",
        "conv1": conv(n, out, (3, 3, stride, stride, 1, 1), "RELU", "BATCH_NORM"),
    }
    layer["conv2"] = conv(out, out, activation="IDENTITY", normalization="BATCH_NORM")
    if n != out:
        layer["downsample"] = conv(n, out, (1, 1, stride, stride, 0, 0), "IDENTITY", "BATCH_NORM")
    return layer


FLATTEN, AVERAGE = {"type": "flatten"}, {"type": "avg_pool2d"}
POOL = {"type": "max_pool2d", **dict(zip(rl.WINDOW, (3, 2, 2, 1, 1, 0), strict=True))}
UNFLATTEN = {"type": "unflatten", "height": 4, "width": 6, "channels": 2}
IMAGE, PAIR = noise(1, 3, 8, 6, 3), (noise(1, 3, 4), noise(1, 3, 2))
A, B = chain(dense(4, 3)), chain(dense(2, 2))
CASES = {
    "conv": (chain(conv(3, 2, (3, 2, 2, 1, 1, 0), "TANH", "LAYER_NORM"), POOL, FLATTEN, dense(16, 2)), IMAGE),
    "resnet": (chain(block(3, 3, 1), block(3, 4, 2), AVERAGE), IMAGE),
    "unflatten": (chain(UNFLATTEN, conv(2, 2), FLATTEN), noise(1, 3, 48)),
    "embedding": (
        chain({"type": "embedding", **rl.parameters(weights=(5, 3))}, dense(3, 2)),
        np.uint8([[[4], [1]]]),
    ),
    "td3": (chain(dense(4, 9, "IDENTITY"), {}), 3 * PAIR[0]),
    "td3_inside": (chain(dense(4, 9, "IDENTITY"), {}, dense(9, 2)), 3 * PAIR[0]),
    "agents": ({"multi_agent_wrapper": {"content": A}}, noise(1, 3, 12)),
    "pipelines": ({"type": "parallel", "pipeline_a": A, "pipeline_b": B, "head": chain(dense(5, 2))}, PAIR),
    "branches": (
        {"type": "parallel", "input_dim_0": 4, "input_dim_1": 2, "branch_0": A, "branch_1": B},
        PAIR,
    ),
    "shaped_branches": (
        {"type": "parallel", "num_branches": 2, "has_head": 0}
        | {"branch_0": chain(conv(3, 2), AVERAGE) | {"input_shape": "1,3,8,6,3"}, "branch_1": B},
        (IMAGE, PAIR[1]),
    ),
}


def assert_acts_as(model, actor, x):
    """On other inputs than the example's."""
    if isinstance(x, tuple):
        x = tuple(-2 * part for part in x)
    else:
        x = x[:, ::-1] if x.dtype == "uint8" else -2 * x
    np.testing.assert_allclose(model(x), evaluate(actor, x), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("case", "container"),
    [(case, container) for case in CASES for container in (as_tar, as_header)]
    + [(case, as_hdf5) for case in ("resnet", "embedding", "td3", "agents", "shaped_branches")],
)
def test_each_layer_type(case, container):
    actor, x = CASES[case]
    assert_acts_as(load(container(with_example(actor, x, evaluate(actor, x)))), actor, x)


@pytest.mark.parametrize("case", CASES)
def test_each_layer_type_is_checked_and_written_back(case):
    actor, x = CASES[case]
    assert_unusable(as_tar(with_example(actor, x, evaluate(actor, x) + 0.01)), "does not reproduce")
    model, file = load(as_tar(with_example(actor, x, evaluate(actor, x)))), io.BytesIO()
    hd.export_rltools(model, file, format="tar")
    again = load(file.getvalue())
    assert again.layers == model.layers
    assert_all_same(again.parameters, model.parameters)


def test_the_older_weight_layout_is_told_by_shapes_or_by_the_example():
    for actor in (chain(conv(3, 2), AVERAGE), chain(conv(3, 2), conv(2, 2), AVERAGE)):
        older = copy.deepcopy(actor)
        for layer in list(older["layers"].values())[:-1]:
            layer["weights"]["parameters"] = layer["weights"]["parameters"].transpose(0, 3, 1, 2)
        assert_acts_as(load(as_tar(with_example(older, IMAGE, evaluate(actor, IMAGE)))), actor, IMAGE)
    assert_acts_as(load(as_tar({"actor": older | {"input_shape": "8,6,3"}})), actor, IMAGE)
    assert_unusable(
        as_tar({"actor": chain(conv(3, 2)) | {"input_shape": "8,6,3"}}), "[out, in, kh, kw]", "settles"
    )


def test_the_example_settles_an_unflatten():
    actor, x = CASES["unflatten"]
    bare = actor | {"layers": actor["layers"] | {"0": {"type": "unflatten"}}}
    assert_acts_as(load(as_tar(with_example(bare, x, evaluate(actor, x)))), actor, x)


def test_an_example_may_hold_its_inputs_side_by_side():
    actor, x = CASES["branches"]
    assert_acts_as(load(as_tar(with_example(actor, np.concatenate(x, -1), evaluate(actor, x)))), actor, x)


@pytest.mark.parametrize(
    ("shape", "formula"), [((3,), "tbhwcpq,tbcpq->tbhwc"), ((2, 3), "tbhwcpq,tbocpq->tbhwo")]
)
def test_the_example_settles_a_dynamic_convolution(shape, formula):
    kernels, actor = noise(1, 3, *shape, 3, 3), {"type": "dynamic_conv2d"}
    y = np.tanh(np.einsum(formula, rl.windows(IMAGE, (3, 3, 2, 1, 1, 0)), kernels))
    expected = hd.nn.DynamicConv2d(3, (2, 1), (1, 0), "tanh")
    assert load(as_tar(with_example(actor, (IMAGE, kernels), y))).layers == expected
    assert_unusable(as_tar(with_example(actor, (IMAGE, 0 * kernels), 0 * y)), "dynamic_conv2d", "settles")


def test_the_oldest_hdf5_form():
    layers = [dense(4, 3), dense(3, 3), dense(3, 2)]
    actor, mlp = chain(*copy.deepcopy(layers)), {"type": "mlp", "num_layers": 3}
    for name, layer in zip(("input_layer", "hidden_layer_0", "output_layer"), layers, strict=True):
        del layer["type"]
        layer["biases"] = {"parameters": layer["biases"]["parameters"][None].astype(">f4")}
        mlp[name] = layer
    data = as_hdf5({"actor": chain(mlp) | {"meta": "{\ntype: dense}"}, "critic": {"a": noise(2)}})
    assert_acts_as(load(data), actor, PAIR[0])


def virtual(file):
    layout = h5py.VirtualLayout((2,), "f4")
    layout[:] = h5py.VirtualSource("absent.h5", "x", (2,))
    file.create_virtual_dataset("actor/x", layout)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda file: file.__setitem__("actor/x", h5py.SoftLink("/actor")), "soft or external link"),
        (
            lambda file: file.__setitem__("example", h5py.ExternalLink("absent.h5", "/")),
            "soft or external link",
        ),
        (lambda file: file.__setitem__("actor/layers/x", file["actor"]), "cycle"),
        (lambda file: file.create_dataset("actor/x", (2,), "f4", external=[("absent", 0, 8)]), "storage"),
        (virtual, "storage"),
        (lambda file: file.create_dataset("actor/x", (10**4, 10**4), "f4"), "declares 400000000 bytes"),
        (lambda file: file.move("actor", "model_weights"), "Keras"),
    ],
)
def test_hdf5_that_is_refused(edit, words):
    assert_unusable(as_hdf5({"actor": A}, edit), words)


def test_hdf5_that_ends_in_a_parameters_zeros_needs_an_example():
    actor, x = chain(dense(4, 3), dense(3, 600)), PAIR[0]
    last = actor["layers"]["1"]
    biases = last["biases"]["parameters"]

    def write_last(file):
        """As the C library does, which links a dataset before it stores the values."""
        group = file["actor/layers/1/biases"]
        group.create_dataset("parameters", biases.shape, biases.dtype)[...] = biases

    whole = as_hdf5({"actor": chain(actor["layers"]["0"], last | {"biases": {}})}, write_last)
    assert_acts_as(load(whole), actor, x)
    kept = whole.index(biases.tobytes()) + biases.nbytes // 2
    assert_unusable(whole[:kept].ljust(len(whole), b"\0"), "possibly truncated", "copy the file again")
    last["weights"]["parameters"][...] = 0  # These are not at the end.
    assert_acts_as(load(as_hdf5({"actor": actor})), actor, x)
    biases[1:] = 0
    assert_acts_as(load(as_hdf5(with_example(actor, x, evaluate(actor, x)))), actor, x)


def test_damaged_hdf5():
    whole, random = as_hdf5(with_example(A, PAIR[0], evaluate(A, PAIR[0]))), np.random.default_rng(0)
    for size in (8, len(whole) - 1):
        assert_unusable(whole[:size], "truncated")
    # An empty first object in the heap of strings makes some versions of libhdf5 loop forever.
    heap = whole.index(b"GCOL") + 16
    assert_unusable(whole[:heap] + bytes(16) + whole[heap + 16 :], "damaged")
    for _ in range(4):
        damaged = np.frombuffer(whole, "uint8").copy()
        damaged[random.choice(np.flatnonzero(damaged), 2)] ^= 0x10
        try:
            model = load(damaged.tobytes())
        except hd.FileError:
            continue
        np.testing.assert_allclose(model(PAIR[0]), evaluate(A, PAIR[0]), atol=1e-4)
