"""A full disk or a sudden death in the middle of writing leaves the previous files whole."""

import os
import signal
import subprocess
import sys

import pytest
from support import assert_refused, child_environment, run_python

import hyperdrone as hd
from hyperdrone import nn

WRITERS = {
    "model.safetensors": lambda model, path: model.save(path),
    "optimizer.safetensors": lambda model, path: hd.optim.Adam(model, lr=model.gradient_norm()).save(path),
    "model.onnx": hd.export_onnx,
    "model.tar": hd.export_rltools,
    "model.h5": hd.export_rltools,
    "firmware": lambda model, path: hd.export_esp32(model, path, quiet=True),
}
# Every writer gets past this many bytes of a file, and none gets to its end.
ROOM = 20_000


def write(name, folder, seed):
    model = hd.Model(nn.Dense(100), (100,), seed=seed)
    model.gradients["biases"] = seed
    WRITERS[name](model, f"{folder}/{name}")


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


LIMITED = f"""
import resource, signal, sys
import hyperdrone as hd
from test_safe_saves import WRITERS, write
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM}, {ROOM}))
"""


@pytest.mark.parametrize("earlier", [True, False])
def test_a_full_disk_is_named_and_leaves_everything_as_it_was(earlier, tmp_path):
    for name in WRITERS if earlier else ():
        write(name, tmp_path, seed=1)
    before = contents(tmp_path)
    code = """
for name in WRITERS:
    try:
        write(name, sys.argv[1], seed=2)
    except hd.FileError as error:
        print(error)
"""
    messages = run_python(LIMITED + code, tmp_path, PYTHONDONTWRITEBYTECODE="1").splitlines()
    for name, message in zip(WRITERS, messages, strict=True):
        assert name in message and "too large" in message and ".hyperdrone-" not in message
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", WRITERS)
def test_a_kill_in_the_middle_of_a_write_leaves_the_previous_files(name, tmp_path):
    write(name, tmp_path, seed=1)
    before = contents(tmp_path)
    # The kernel then ends the process within the write that passes the limit, as abruptly as SIGKILL would.
    code = "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); write(sys.argv[1], sys.argv[2], seed=2)"
    done = subprocess.run(
        [sys.executable, "-Bc", LIMITED + code, name, tmp_path], env=child_environment(), timeout=600
    )
    assert done.returncode == -signal.SIGXFSZ

    after = contents(tmp_path)
    assert {path: after.get(path) for path in before} == before
    left = {path: content for path, content in after.items() if path not in before}
    assert all(".hyperdrone-" in str(path) for path in left)
    assert ROOM in [len(content) for content in left.values() if content]

    write(name, tmp_path, seed=2)
    assert contents(tmp_path) != after


def test_a_stream_that_stops_taking_bytes_is_an_error():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    model = hd.Model(nn.Dense(1024), (1024,))  # more than any pipe holds
    with open(reading, "rb"), open(writing, "wb", buffering=0) as stream:
        assert_refused(lambda: model.save(stream), hd.FileError, ["it took only"])
