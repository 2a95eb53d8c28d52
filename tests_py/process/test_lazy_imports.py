"""A fork while another thread is in one of the imports that hyperdrone puts off."""

import sys

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks with threads")

# The thread lingers in the module as the fork begins. Another package then takes logging's lock.
SCENARIO = """
    import io, os, signal, sys, threading, time
    import hyperdrone as hd
    from hyperdrone._bridge.optional import need

    module, patience = sys.argv[1], float(sys.argv[2])
    hd._bridge.imports._FORK_TIMEOUT_SECONDS = patience
    file, inside, forked = io.BytesIO(), threading.Event(), threading.Event()
    hd.Model(hd.nn.Dense(2), 3).save(file)

    def work():
        hd.load(io.BytesIO(file.getvalue())) if module == "checkpoint" else need(module, "")

    def linger(event, arguments):
        if event == "exec" and arguments[0].co_filename.endswith(f"/{module}.py"):
            inside.set()
            forked.wait(0.1 if patience else None)
            if module != "checkpoint":
                sys.modules["logging"].getLogger(module)

    sys.addaudithook(linger)
    threading.Thread(target=work).start()
    inside.wait()
    if os.fork() == 0:
        signal.alarm(20)
        try:
            work()
            print("imported", flush=True)
        except hd.DeviceError as error:
            print(error, flush=True)
        os._exit(0)
    forked.set()
    os.wait()
"""


@pytest.mark.parametrize("module", ["checkpoint", "colorsys"])
def test_a_fork_waits_for_the_import(module):
    assert run_python(SCENARIO, module, "20") == "imported\n"


def test_a_child_that_could_not_wait_refuses_to_import():
    assert "spawn" in run_python(SCENARIO, "checkpoint", "0")
