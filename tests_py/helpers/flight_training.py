"""Policies trained with the default settings, each once in a test run.

FLIGHT_TARGETS=all tries five seeds and ten random airframes, with more flights. pytest -s shows the figures.
"""

import functools
import hashlib
import os

from support import run_python

import hyperdrone as hd

WHOLE = {"": False, "all": True}[os.environ.get("FLIGHT_TARGETS", "")]
SEEDS = range(5 if WHOLE else 1)

TRAIN = """
import sys
import hyperdrone as hd

airframe, seed, px4, path = sys.argv[1:]
hd.set_num_threads(2)
hd.flight.train(airframe, seed=int(seed), px4=px4 == "True", progress=False).save(path)
"""


@functools.cache
def _train(once, *arguments):
    # Different rounding gives a different policy, as another seed would. So all x86 machines use AVX2.
    level = hd.cpu_level().replace("avx512", "avx2")
    name = f"{hashlib.sha256(repr(arguments).encode()).hexdigest()}.safetensors"
    try:
        return hd.load(once(name, lambda path: run_python(TRAIN, *arguments, path, HYPERDRONE_CPU=level)))
    except AssertionError as error:
        return error  # cached, so that later tests do not train again


def default_policy(once, airframe, seed, px4=False):
    """Tests call this as the fixture `trained`. `airframe` is a preset's name or a file."""
    if isinstance(result := _train(once, str(airframe), str(seed), str(px4)), Exception):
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
