"""Forks with a time limit, and runs a scenario in an interpreter that holds nothing else."""

import faulthandler
import inspect
import os
import pickle
import signal
import traceback

import pytest
from support import run_python

import hyperdrone as hd


def isolated(scenario, *arguments, **environment):
    """Call it in a new interpreter, with the arguments as strings, and return what it prints."""
    module = inspect.getmodule(scenario).__name__
    code = f"import sys, {module}; {module}.{scenario.__name__}(*sys.argv[1:])"
    return run_python(code, *arguments, **environment)


def in_child(function, fork=os.fork):
    """Return what function returns in a forked child."""
    reader, writer = os.pipe()
    if (pid := fork()) == 0:
        try:
            faulthandler.register(signal.SIGALRM, chain=True)
            signal.alarm(60)
            with open(writer, "wb") as pipe:
                pickle.dump(function(), pipe)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pipe.read()
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0
    return pickle.loads(result)


def assert_names_spawn(*calls):
    for call in calls:
        with pytest.raises(hd.DeviceError, match=r"forked.*spawn"):
            call()
