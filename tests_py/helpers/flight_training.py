"""Policies trained with the default settings, each once in a test run.

FLIGHT_TARGETS=all tries five seeds and ten random airframes, with more flights. pytest -s shows the figures.
"""

import functools
import os

from hyperdrone import flight

WHOLE = {"": False, "all": True}[os.environ.get("FLIGHT_TARGETS", "")]
SEEDS = range(5 if WHOLE else 1)


@functools.cache
def _train(airframe, seed, px4):
    try:
        return flight.train(airframe, seed=seed, px4=px4, progress=False)
    except flight.FlightTestError as error:
        return error  # or each test would train again


def trained(airframe, seed, px4=False):
    if isinstance(result := _train(airframe, seed, px4), Exception):
        raise result
    return result


def assert_reached(targets, scores, survival=1):
    """`targets` is {label: (case, the largest error allowed)}, in the order of the scores."""
    missed = []
    for (label, (_, allowed)), score in zip(targets.items(), scores, strict=True):
        line = f"{label}: {score.survived:.1%} survived, {score.error:.4f} m of {allowed:.4f} allowed"
        print(line)
        if not (score.survived >= survival and score.error <= allowed):
            missed.append(line)
    assert not missed, "\n".join(missed)
