import json
import sys
from pathlib import Path

import pytest

import hyperdrone as hd
from hyperdrone._cli import main

# Here and not in pyproject.toml, which the GPU bundle lacks.
sys.path.insert(0, str(Path(__file__).with_name("helpers")))
pytest.register_assert_rewrite("support")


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
def peer(tmp_path_factory):
    """The program rltools_peer.cpp, which runs RLtools' own code. It is slow to compile."""
    from support import HELPERS, ROOT, require, run, tool

    headers = ROOT / ".tools" / "rltools-include"
    require(headers.is_dir(), "RLtools' code (`make .tools/rltools-include`)")
    program = tmp_path_factory.mktemp("peer") / "peer"
    run(tool("g++"), "-std=c++17", "-w", "-I", headers, HELPERS / "rltools_peer.cpp", "-o", program)
    return program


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
