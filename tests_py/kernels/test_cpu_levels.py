"""The table and the real policies on each set of kernels. A process keeps its first level."""

import functools
import pickle
import platform
from pathlib import Path

import pytest
from cases import CASES
from policies import EXAMPLE_TOLERANCE, POLICIES, policy_path
from reference import assert_passes_match
from support import run_python

LEVELS = {
    "generic": set(),
    "avx2": {"avx2", "fma"},
    "avx512": {"avx2", "fma", "avx512f", "avx512dq", "avx512vl", "avx512bw"},
    "neon": {"asimd"},
}


@functools.cache
def supported(level):
    if platform.machine() in ("aarch64", "arm64"):
        return level in ("generic", "neon")
    if platform.machine() != "x86_64":
        return level == "generic"
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists():
        return level in LEVELS and LEVELS[level] <= set(cpuinfo.read_text().split())
    return refusal(level) == ""


def refusal(level):
    code = """
        import hyperdrone as hd
        try:
            hd.Model(hd.nn.Dense(1), (1,))
        except hd.DeviceError as error:
            print(error)
    """
    return run_python(code, HYPERDRONE_CPU=level)


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_matches_torch_or_is_refused(level, dtype, tmp_path):
    if not supported(level):
        assert level in refusal(level)
        return
    code = """
        import pathlib, pickle, sys
        import hyperdrone as hd
        from cases import CASES, run_passes
        results = {name: run_passes(case, sys.argv[2]) for name, case in CASES.items()}
        pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(results))
        print(hd.cpu_level())
    """
    assert run_python(code, tmp_path / "results", dtype, HYPERDRONE_CPU=level).strip() == level
    results = pickle.loads((tmp_path / "results").read_bytes())
    for name, case in CASES.items():
        try:
            assert_passes_match(results[name], case, dtype)
        except AssertionError as error:
            error.add_note(f"in case {name}")
            raise


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_reproduces_the_real_policies_or_is_refused(level):
    if not supported(level):
        assert level in refusal(level)
        return
    code = """
        import sys
        import hyperdrone as hd
        from policies import example_error
        for path in sys.argv[1:]:
            print(example_error(hd.load(path), path))
    """
    errors = run_python(code, *map(policy_path, POLICIES), HYPERDRONE_CPU=level).split()
    assert [float(error) < EXAMPLE_TOLERANCE for error in errors] == [True] * len(POLICIES), errors


def test_an_unknown_level_is_refused_with_the_choices():
    message = refusal("sse9")
    assert "HYPERDRONE_CPU" in message and "sse9" in message and "generic" in message
