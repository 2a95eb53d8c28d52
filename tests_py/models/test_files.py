"""Saving, loading, damaged files and real RLtools checkpoints."""

import io
import os
import tarfile

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from cases import CASES, POLICY
from policies import EXAMPLE_TOLERANCE, POLICIES, RAPTOR, example_error, policy_path, read_example
from reference import Reference
from support import assert_all_same, assert_refused, assert_same

import hyperdrone as hd


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "policy.safetensors"
    CASES["policy"].build().save(path)
    return path


def assert_unloadable(path, *words):
    with pytest.raises(hd.FileError) as caught:
        hd.load(path)
    assert isinstance(caught.value, ValueError)
    assert all(word in str(caught.value) for word in (path.name, *words)), caught.value


@pytest.mark.parametrize("name", CASES)
def test_a_saved_model_comes_back_exactly(name, dtype, tmp_path):
    model, path = CASES[name].build(dtype), tmp_path / "model"
    x = CASES[name].inputs(model)
    model.forward(x)
    model.save(path)
    loaded = hd.load(path)
    assert (loaded.layers, loaded.input_shapes, loaded.dtype) == (model.layers, model.input_shapes, dtype)
    assert_all_same(loaded.parameters, model.parameters)
    assert_all_same(safetensors.numpy.load_file(path), model.state_dict())
    assert loaded.layers == CASES[name].layers
    # A sampling model also continues its stream of noise.
    assert_same(loaded.forward(x), model.forward(x))


def test_the_metadata_holds_the_description_and_a_version(saved):
    with safetensors.safe_open(saved, "numpy") as file:
        metadata = file.metadata()
    assert "gru" in metadata["description"] and metadata["format_version"] == "1"


def test_a_file_rewritten_by_the_official_package_loads(saved, tmp_path):
    with safetensors.safe_open(saved, "numpy") as file:
        metadata = file.metadata()
    tensors, path = safetensors.numpy.load_file(saved), tmp_path / "rewritten"
    safetensors.numpy.save_file(tensors, path, metadata)
    assert_all_same(hd.load(path).parameters, tensors)
    safetensors.numpy.save_file(tensors, path, metadata | {"format_version": "999"})
    assert_unloadable(path, "999")
    safetensors.numpy.save_file(tensors, path)
    assert_unloadable(path, "safetensors")
    del tensors["2.biases"]
    safetensors.numpy.save_file(tensors, path, metadata)
    assert_unloadable(path)


def test_load_converts_on_request(saved):
    model = hd.load(saved, dtype="float64", capability="forward")
    assert (model.dtype, model.capability) == (np.float64, "forward")
    assert_all_same(model.parameters, hd.load(saved).to(dtype="float64").parameters)


@pytest.mark.parametrize(
    "name",
    ["with space.tar", 'ü"\\%s\n.h5', "n" * 255, b"not utf-8 \xff"],
    ids=["space", "marks", "long", "bytes"],
)
def test_odd_file_names(name, tmp_path):
    model, path = hd.Model(POLICY, (22,)), os.path.join(tmp_path, os.fsdecode(name))
    model.save(os.fsencode(path) if isinstance(name, bytes) else path)
    assert os.listdir(tmp_path) == [os.fsdecode(name)]
    assert_all_same(hd.load(path).parameters, model.parameters)


def test_a_relative_path_follows_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hd.Model(POLICY, (22,)).save("model")
    assert hd.load(tmp_path / "model").layers == POLICY


def test_saving_through_a_link_keeps_the_link_and_the_permissions(saved):
    link, model = saved.with_name("latest"), hd.Model(POLICY, (22,), seed=9)
    link.symlink_to(saved.name)
    saved.chmod(0o640)
    model.save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o640
    assert_all_same(hd.load(saved).parameters, model.parameters)


def test_a_model_and_its_optimizer_pass_through_file_objects(saved):
    model, file = hd.load(saved), io.BytesIO()
    model.save(file=file)
    assert file.getvalue() == saved.read_bytes()
    hd.optim.Adam(model, lr=0.25).save(file=(file := io.BytesIO()))
    optimizer = hd.optim.Adam(model)
    optimizer.load(file=io.BytesIO(file.getvalue()))
    assert optimizer.lr == 0.25


def test_a_missing_suffix_or_folder_gets_a_hint(tmp_path):
    (tmp_path / "ppo.zip").touch()
    assert_refused(lambda: hd.load(tmp_path / "ppo"), hd.FileError, [f"did you mean {tmp_path}/ppo.zip?"])
    model = hd.Model(POLICY, (22,))
    assert_refused(lambda: model.save(tmp_path / "a/b"), hd.FileError, [f"create the folder {tmp_path}/a"])


def test_paths_that_cannot_be_used(tmp_path):
    model = hd.Model(POLICY, (22,))
    for call in (model.save, hd.load):
        with pytest.raises(FileNotFoundError, match="absent") as caught:
            call(tmp_path / "absent" / "model")
        assert isinstance(caught.value, hd.FileError)
        with pytest.raises(hd.FileError, match="directory"):
            call(tmp_path)
        with pytest.raises(hd.FileError):
            call(f"{tmp_path}/a\0b")
        with pytest.raises(hd.ArgumentError, match="path"):
            call(None)
    assert list(tmp_path.iterdir()) == []


def test_a_truncated_or_extended_file_is_refused(saved):
    whole = saved.read_bytes()
    for content in [whole + b"\0", *(whole[:size] for size in (*range(10), *range(10, len(whole), 97), -1))]:
        saved.write_bytes(content)
        assert_unloadable(saved)


def test_a_flipped_bit_never_gives_another_model(saved):
    whole, model = saved.read_bytes(), hd.load(saved)
    header = 8 + int.from_bytes(whole[:8], "little")
    for position in (*range(8), *range(8, header, 5), *range(header, len(whole), 101)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 3
        saved.write_bytes(damaged)
        try:
            loaded = hd.load(saved)
        except hd.FileError:
            continue
        assert position < header and loaded.layers == model.layers
        assert_all_same(loaded.parameters, model.parameters)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("capability", ["forward", "gradient"])
def test_a_real_policy_reproduces_its_example(name, capability, dtype):
    path = policy_path(name)
    assert example_error(hd.load(path, dtype=dtype, capability=capability), path) < EXAMPLE_TOLERANCE


def test_raptor_is_the_published_network_and_survives_our_format(tmp_path):
    path = policy_path(RAPTOR)
    model, (x, y) = hd.load(path), read_example(path)
    assert model.layers == POLICY and x.shape == (500, 2, 22)
    assert np.abs(Reference(model)(x) - y).max() < EXAMPLE_TOLERANCE
    model.save(tmp_path / "raptor")
    assert_same(hd.load(tmp_path / "raptor")(x), model(x))


def test_a_damaged_tar_is_refused(tmp_path):
    source, path = policy_path(RAPTOR), tmp_path / "damaged.tar"
    whole = source.read_bytes()
    with tarfile.open(source) as archive:
        biases = archive.getmember("actor/layers/2/biases/parameters/data").offset_data
    for value, word in [(0.75, "example"), (np.nan, "")]:
        path.write_bytes(whole[:biases] + np.array(value, "<f4").tobytes() + whole[biases + 4 :])
        assert_unloadable(path, word)
    for size in (100, 512, biases + 2, len(whole) // 2):
        path.write_bytes(whole[:size])
        assert_unloadable(path)
