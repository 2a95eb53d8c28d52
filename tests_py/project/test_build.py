"""The build's refusals. What it produces is tested in tools/wheel."""

import os
import subprocess
import sys

import pytest
from support import ROOT, tool


@pytest.mark.parametrize(("variable", "words"), [("PATH", "install Go"), ("CC", "C compiler")])
def test_a_missing_compiler_is_explained_in_one_line(variable, words, tmp_path):
    tool("go")
    command = [sys.executable, ROOT / "bindings" / "build_extension.py"]
    env = os.environ | {variable: str(tmp_path / "absent")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert words in line
