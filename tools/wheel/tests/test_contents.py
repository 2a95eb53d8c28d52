"""What the wheel and the sdist hold."""

import json
import os
import re
import sys
import zipfile
from importlib.metadata import PathDistribution

import pytest
from support import ROOT, run, tool

import hyperdrone as hd

EXTENSION = "hyperdrone/_core/_native.abi3.so"
INFO = f"hyperdrone-{hd.__version__}.dist-info"


@pytest.fixture
def unpacked(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_auditwheel_finds_manylinux2014_and_nothing_to_graft(wheel):
    assert "-cp311-abi3-manylinux2014_" in wheel.name
    report = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert report["overall_tag"].startswith("manylinux_2_17_")
    assert not report["external_libs"]


def test_the_wheel_holds_the_package_and_one_extension(unpacked):
    sources = run(tool("git"), "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT / "python")
    generated = {EXTENSION, "hyperdrone/_core/__init__.py", "hyperdrone/_core/core.py"}
    names = {name for name in files(unpacked) if not name.startswith(INFO)}
    assert names == set(sources.splitlines()) | generated
    assert "hyperdrone/py.typed" in names


def test_the_extension_exports_one_symbol_and_does_not_link_libpython(unpacked):
    libraries = run(tool("readelf"), "--dynamic", unpacked / EXTENSION)
    assert "libc." in libraries and "libpython" not in libraries
    assert run(tool("nm"), "--dynamic", "--defined-only", "-j", unpacked / EXTENSION) == "PyInit__native\n"


def test_the_metadata(unpacked):
    metadata = PathDistribution(unpacked / INFO).metadata
    assert (metadata["Version"], metadata["License-Expression"]) == (hd.__version__, "MIT")
    assert metadata.get_all("License-File") == ["LICENSE", "NOTICE.md"]
    assert sorted(metadata.get_all("Provides-Extra")) == ["examples", "hdf5", "identify", "mpi", "onnx", "rl"]


def test_nothing_bundled_lacks_a_notice(unpacked):
    report = [line.split() for line in run(tool("go"), "version", "-m", unpacked / EXTENSION).splitlines()]
    linked = {words[1] for words in report if words[0] == "dep"} - {"hyperdrone"}
    assert "gorgonia.org/cu" in linked
    works = linked | {"go", "python", "numpy", "pybindgen", "zig"}
    licenses = unpacked / INFO / "licenses"
    assert set(re.findall(r"^\| `(\S+)`", (licenses / "NOTICE.md").read_text(), re.MULTILINE)) == works
    for work in works:
        folder = licenses / "bundled" / work
        texts = [path.read_text() for path in (*folder.glob("LICENSE*"), *folder.glob("COPYING"))]
        assert any("copyright" in text.lower() for text in texts), work


def test_every_go_package_in_the_sdist_has_its_imports_and_embedded_files(sdist, tmp_path):
    run("tar", "-xzf", sdist, "--strip-components=1", "-C", tmp_path)
    for system in ("linux", "darwin"):
        env = os.environ | {"GOOS": system, "CGO_ENABLED": "1"}
        packages = run(tool("go"), "list", "-deps", "-test", "-tags=cuda", "./...", cwd=tmp_path, env=env)
        assert "hyperdrone/rltools/cuda" in packages.split()
