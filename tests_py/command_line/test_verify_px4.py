"""`hyperdrone verify --px4`. Each verdict is compared with RLtools' own loader and PX4's start check."""

import gzip
import io
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from policies import POLICIES, RAPTOR, policy_path
from rltools_files import randomized

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*(fast tanh|float64)")

FIRST, GRU, LAST = nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(4)
BIASES = "actor/layers/2/biases/parameters"


def network(*layers, inputs=22, **options):
    return randomized(hd.Model(nn.Sequential(*(layers or (FIRST, GRU, LAST))), inputs, **options))


def exported(model=None, **options):
    file = io.BytesIO()
    hd.export_rltools(model or network(), file, format="tar", **options)
    return file.getvalue()


def members(data=None):
    with tarfile.open(fileobj=io.BytesIO(data or exported())) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def packed(pairs, **options):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", **options) as archive:
        for name, content in pairs:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 0.5  # a fraction gets a pax header
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def edited(name, change):
    files = members()
    return packed((files | {name: change(files[name])}).items())


def without(*prefixes):
    return packed(pair for pair in members().items() if not pair[0].startswith(prefixes))


def shifted(by):
    return edited(f"{BIASES}/data", lambda data: (np.frombuffer(data, "f4") + np.float32(by)).tobytes())


def padded(name, size):
    return edited(name, lambda text: (text + b"note: ").ljust(size - 1, b"x") + b"\n")


def with_example(steps, rows):
    files = members()
    x = np.random.default_rng(0).normal(size=(steps, rows, 22)).astype("f4")
    for side, values in (("input", x), ("output", network()(x))):
        dims = "".join(f"dim_{axis}: {size}\n" for axis, size in enumerate(values.shape))
        files[f"example/{side}/meta"] = f"type: tensor\ndtype: float32\nnum_dims: 3\n{dims}".encode()
        files[f"example/{side}/data"] = values.tobytes()
    return packed(files.items())


def scaled(factor, *layers):
    model = network(*layers)
    for name in ("2.weights", "2.biases"):
        model.parameters[name][...] *= factor
    return exported(model)


def as_safetensors():
    network().save("policy.safetensors")
    return Path("policy.safetensors").read_bytes()


GOOD = {
    "PX4's own": lambda: policy_path(RAPTOR).read_bytes(),
    "ours": exported,
    "the longest name": lambda: exported(name="x" * 200),
    "reversed, with pax headers": lambda: packed(reversed(members().items())),
    "GNU tar": lambda: packed(members().items(), format=tarfile.GNU_FORMAT),
    "no layer's attributes": lambda: without(*(f"actor/layers/{i}/meta" for i in range(3))),
    "five steps": lambda: with_example(5, 2),
    "256 bytes of attributes": lambda: padded("actor/meta", 256),
    "99 bytes for a tensor": lambda: padded(f"{BIASES}/meta", 99),
    "an error of 9e-6": lambda: shifted(9e-6),
}
# The file, a check that it must fail, and words of the reason.
BAD = {
    "empty": (bytes, "archive", "not an uncompressed"),
    "compressed": (lambda: gzip.compress(exported()), "archive", "not an uncompressed"),
    "safetensors": (as_safetensors, "archive", "hyperdrone convert"),
    "packed as .": (lambda: packed((f"./{n}", c) for n, c in members().items()), "archive", '"./"'),
    "no actor": (lambda: without("actor"), "archive", "not an RLtools checkpoint"),
    "cut short": (lambda: exported()[:9000], "archive", "cut short"),
    "PPO's": (lambda: policy_path(POLICIES[1]).read_bytes(), "layers", "layer 0 is standardize"),
    "an MLP": (lambda: exported(hd.Model(nn.MLP(4, (8, 8)), 22)), "layers", "mlp"),
    "GRU first": (lambda: exported(network(GRU, FIRST, LAST)), "layers", "layer 0 is gru"),
    "four layers": (lambda: exported(network(FIRST, GRU, LAST, LAST)), "layers", "is 4"),
    "wider": (lambda: exported(network(FIRST, nn.GRU(32), LAST)), "parameters", "[96, 16]"),
    "more inputs": (lambda: exported(network(inputs=23)), "parameters", "[16, 23]"),
    "first tanh": (lambda: exported(network(nn.Dense(16, "tanh"), GRU, LAST)), "activations", "0 has TANH"),
    "last tanh": (lambda: exported(network(FIRST, GRU, nn.Dense(4, "tanh"))), "activations", "2 has TANH"),
    "fast tanh": (lambda: exported(network(FIRST, nn.GRU(16, fast_tanh=True), LAST)), "activations", "fast"),
    "float64": (lambda: exported(network(dtype="float64")), "dtype", "float64"),
    "no state": (lambda: without("actor/layers/1/initial"), "parameters", "1/initial_hidden_state"),
    "no shape": (lambda: without(f"{BIASES}/meta"), "parameters", "2/biases"),
    "biases as a row": (
        lambda: edited(f"{BIASES}/meta", lambda text: text.replace(b"dim_0: 4", b"dim_0: 1\ndim_1: 4")),
        "parameters",
        "[1, 4]",
    ),
    "a matrix": (
        lambda: edited(f"{BIASES}/meta", lambda text: text.replace(b"tensor", b"matrix")),
        "parameters",
        "type: tensor",
    ),
    "short data": (lambda: edited(f"{BIASES}/data", lambda data: data[:12]), "parameters", "12 bytes"),
    "NaN": (lambda: shifted(np.nan), "parameters", "NaN"),
    "101 bytes for a tensor": (lambda: padded(f"{BIASES}/meta", 101), "parameters", "101 bytes"),
    "257 bytes of attributes": (lambda: padded("actor/meta", 257), "name", "257 bytes"),
    "no name": (lambda: edited("actor/meta", lambda _: b"type: sequential\n"), "name", "checkpoint_name"),
    "no example": (lambda: without("example"), "example", "example/input/data is missing"),
    "newer names": (lambda: without("example/input/", "example/output/"), "example", "example/inputs/0"),
    "four steps": (lambda: with_example(4, 2), "example", "[4, 2, 22]"),
    "one row": (lambda: with_example(16, 1), "example", "[16, 1, 22]"),
    "three rows": (lambda: with_example(16, 3), "example", "[16, 3, 4]"),
    "an error of 1.1e-5": (lambda: shifted(1.1e-5), "start check", "1.1e-05"),
    "huge weights": (lambda: scaled(1e4), "start check", "rounds"),
}
# PX4 starts with these, and runs something else.
MISLEADING = {
    "a tanh that the example hides": (
        lambda: scaled(0.01, FIRST, GRU, nn.Dense(4, "tanh")),
        "activations",
        "TANH",
    ),
    "appended to": (lambda: packed([*members().items(), *members(scaled(2)).items()]), "parameters", "twice"),
}


@pytest.fixture
def verdict(peer, cli):
    def call(data, code):
        Path("policy.tar").write_bytes(data)
        fields = cli("verify", "policy.tar", "--px4", code=code)
        theirs = subprocess.run([peer, "px4", "policy.tar"], capture_output=True, timeout=60)
        assert fields["starts"] == (theirs.returncode == 0)
        if fields["starts"]:
            assert fields["start_error"] == pytest.approx(float(theirs.stdout), abs=3e-7)
        return fields

    return call


@pytest.mark.parametrize("name", GOOD)
def test_a_good_file_is_accepted(name, verdict):
    fields = verdict(GOOD[name](), 0)
    assert fields["starts"] and bool(fields["warnings"]) == (name == "an error of 9e-6")


@pytest.mark.parametrize("name", BAD | MISLEADING)
def test_a_bad_file_fails_with_its_reason(name, verdict, cli_text):
    make, check, words = (BAD | MISLEADING)[name]
    fields = verdict(make(), 1)
    assert any(c["name"] == check and not c["passed"] and words in c["detail"] for c in fields["checks"]), (
        fields
    )
    ending = "PX4 would NOT accept" if name in BAD else "PX4 may start, but"
    assert ending in cli_text("verify", "policy.tar", code=1).out


@pytest.mark.parametrize("name", ["257 bytes of attributes", "no name", "newer names", "one row"])
def test_convert_repairs_a_file(name, verdict, cli):
    Path("old.tar").write_bytes(BAD[name][0]())
    cli("convert", "old.tar", "new.tar")
    assert verdict(Path("new.tar").read_bytes(), 0)["starts"]


def test_a_file_cut_anywhere_gets_px4s_verdict(verdict):
    whole = packed(
        (pair for pair in members().items() if "puts/" not in pair[0]), format=tarfile.USTAR_FORMAT
    )
    with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
        needed = archive.getmember("example/output/data").offset_data + 5 * 2 * 4 * 4
    for size in (*range(100, needed, 1500), needed - 4, needed):
        verdict(whole[:size], int(size < needed))


def test_a_huge_file_is_refused_unread(cli):
    with open("policy.tar", "wb") as file:
        file.write(exported())
        file.truncate(2**31)
    assert "2 GiB" in cli("verify", "policy.tar", code=1)["checks"][0]["detail"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.tar", "--px4"], "no such file"),
        ([".", "--px4"], "a directory"),
        (["policy.safetensors"], "give DIR"),
        (["policy.tar", "out", "--px4"], "DIR is for"),
        (["policy.tar", "--tolerance", 1], "--tolerance is for"),
        (["policy.tar", "--px4", "--no-fast-tanh"], "--fast-tanh is for"),
    ],
)
def test_wrong_usage_is_named(arguments, words, cli):
    assert words in cli("verify", *arguments, code=2)["error"]["message"]


def test_a_tar_with_a_folder_is_still_compared_with_its_export(cli):
    Path("policy.tar").write_bytes(exported())
    cli("export", "policy.tar", "out")
    assert cli("verify", "policy.tar", "--steps", 3, "out")["steps"] == 3
