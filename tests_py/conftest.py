import atexit
import fcntl
import functools
import gc
import json
import os
import sys
from pathlib import Path

import pytest

import hyperdrone as hd
from hyperdrone._cli import main

# Here and not in pyproject.toml, which the GPU bundle lacks.
sys.path.insert(0, str(Path(__file__).with_name("helpers")))
pytest.register_assert_rewrite("support")
# torch's idle threads would spin on cores that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Hide the imported modules from the garbage collector, which takes most of a second to walk them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # Or triton reports its objects as leaks.


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def restored_threads():
    before = hd.get_num_threads()
    yield
    hd.set_num_threads(before)


@pytest.fixture(params=[1, 3])
def threads(request, restored_threads):
    hd.set_num_threads(request.param)


@pytest.fixture
def no_preemption():
    """The GIL changes hands only when it is released."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Return a file that `write(path)` makes once in a run, however many processes share the tests."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent

    def file(name, write):
        path, unfinished = folder / name, folder / f"unfinished-{name}"
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                write(unfinished)
                unfinished.rename(path)
        return path

    return file


@pytest.fixture(scope="session")
def trained(once):
    """A function that returns the flight policy for an airframe and a seed."""
    from flight_training import default_policy

    return functools.partial(default_policy, once)


@pytest.fixture(scope="session")
def peer(once):
    """The program rltools_peer.cpp, which runs RLtools' own code. It is slow to compile."""
    from support import HELPERS, ROOT, require, run, tool

    headers = ROOT / ".tools" / "rltools-include"
    require(headers.is_dir(), "RLtools' code (`make .tools/rltools-include`)")
    command = tool("g++"), "-std=c++17", "-w", "-I", headers, HELPERS / "rltools_peer.cpp"
    return once("peer", lambda program: run(*command, "-o", program))


@pytest.fixture
def cli_text(tmp_path, monkeypatch, capsys):
    """Run the command line in an empty folder, check its exit code, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        assert main(list(map(str, arguments))) == code, capsys.readouterr()
        return capsys.readouterr()

    return call


@pytest.fixture
def cli(cli_text):
    """Run it with --json, and return the fields."""

    def call(*arguments, code=0):
        out, err = cli_text(*arguments, "--json", code=code)
        fields = json.loads(out)
        assert not err and fields["ok"] == (code == 0)
        return fields

    return call
