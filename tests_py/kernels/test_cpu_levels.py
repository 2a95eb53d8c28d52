"""The table and the real policies on each set of kernels. A process keeps its first level."""

import pickle

import pytest
from cases import CASES
from cpu_levels import LEVELS, SUPPORTED, refusal
from policies import EXAMPLE_TOLERANCE, POLICIES, policy_path
from reference import assert_passes_match
from support import run_python


@pytest.mark.parametrize("level", SUPPORTED)
def test_a_level_matches_torch(level, dtype, tmp_path):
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
        assert_passes_match(results[name], case, dtype)


@pytest.mark.parametrize("level", SUPPORTED)
def test_a_level_reproduces_the_real_policies(level):
    code = """
        import sys
        import hyperdrone as hd
        from policies import example_error
        for path in sys.argv[1:]:
            print(example_error(hd.load(path), path))
    """
    errors = run_python(code, *map(policy_path, POLICIES), HYPERDRONE_CPU=level).split()
    assert [float(error) < EXAMPLE_TOLERANCE for error in errors] == [True] * len(POLICIES), errors


@pytest.mark.parametrize("level", [level for level in LEVELS if level not in SUPPORTED])
def test_a_level_that_the_processor_lacks_is_refused(level):
    assert level in refusal(level)


def test_an_unknown_level_is_refused_with_the_choices():
    message = refusal("sse9")
    assert "HYPERDRONE_CPU" in message and "sse9" in message and "generic" in message
