"""The policy `any`, as exported C and as PX4's tar, in a simulator that others wrote."""

import numpy as np
import pytest
from exported import Exported, pointer
from flight_protocol import fly, in_python
from flight_rotorpy import RotorPy
from flight_targets import targets_for_any
from flight_training import SEEDS, WHOLE, assert_reached

import hyperdrone as hd

FLIGHTS = 20 if WHOLE else 4  # RotorPy takes a second for each
PX4_FLIGHTS = 20 if WHOLE else 1


def in_c(exported):
    def pilot(n):
        states, library = [exported.state.copy() for _ in range(n)], exported.library
        for state in states:
            library.policy_reset(pointer(state))

        def control(observations):
            actions = np.full((n, 4), np.nan, np.float32)
            for arrays in zip(states, observations, actions, strict=True):
                assert library.policy_step(*map(pointer, arrays)) == 0
            return actions

        return control

    return pilot


@pytest.mark.parametrize("seed", SEEDS)
def test_any_reaches_its_targets_in_rotorpy_as_compiled_c(seed, tmp_path, trained):
    exported = Exported(trained("any", seed), tmp_path, optimize="-O2")
    targets = targets_for_any("rotorpy")
    cases = [case for case, _ in targets.values()]
    assert_reached(targets, fly(in_c(exported), cases, FLIGHTS, simulator=RotorPy, seed=seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_for_px4_reaches_its_targets_in_rotorpy_from_its_tar(seed, tmp_path, trained):
    hd.export_rltools(trained("any", seed, px4=True), tmp_path / "policy.tar")
    pilot, targets = in_python(hd.load(tmp_path / "policy.tar")), targets_for_any("rotorpy", px4=True)
    cases = [case for case, _ in targets.values()]
    assert_reached(targets, fly(pilot, cases, PX4_FLIGHTS, simulator=RotorPy, seed=seed))
