"""Policies trained with the default settings, each once in a test run.

FLIGHT_TARGETS=all tries five seeds and ten random airframes, with more flights. pytest -s shows the figures.
"""

import functools
import os
import pickle
import tempfile
from pathlib import Path

from support import run_python

import hyperdrone as hd

WHOLE = {"": False, "all": True}[os.environ.get("FLIGHT_TARGETS", "")]
SEEDS = range(5 if WHOLE else 1)

TRAIN = """
import pickle, sys
import hyperdrone as hd

with open(sys.argv[1], "rb") as file:
    airframe, seed, px4 = pickle.load(file)
hd.set_num_threads(2)
hd.flight.train(airframe, seed=seed, px4=px4, progress=False).save(sys.argv[1])
"""


@functools.cache
def _train(airframe, seed, px4):
    # Different rounding gives a different policy, as another seed would. So all x86 machines use AVX2.
    level = hd.cpu_level().replace("avx512", "avx2")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "policy.safetensors")
        file.write_bytes(pickle.dumps((airframe, seed, px4)))
        try:
            run_python(TRAIN, str(file), HYPERDRONE_CPU=level)
        except AssertionError as error:
            return error  # cached, so that later tests do not train again
        return hd.load(file)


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
