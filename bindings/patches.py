"""The edits that turn gopy's output into a limited-API extension with the shim in it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from toolchain import BuildError


class Patch(NamedTuple):
    """Replaces every match of a regular expression, in which ^ and $ match at each line."""

    purpose: str
    pattern: str
    replacement: str


def apply(path: Path, patches: Iterable[Patch]) -> None:
    """Edits a generated file. A patch that matches nothing fails the build, as its fix would be lost."""
    text = path.read_text(encoding="utf-8")
    for patch in patches:
        text, matches = re.subn(patch.pattern, patch.replacement, text, flags=re.MULTILINE)
        if matches == 0:
            raise BuildError(f"the patch to {patch.purpose} does not apply to {path}")
    path.write_text(text, encoding="utf-8")


# Set here and not in CGO_CFLAGS, which would rebuild every cgo package and all that imports one.
_CGO_FLAGS = """\
#cgo CFLAGS: -std=gnu17 -O2 -DPy_LIMITED_API=0x030B0000 -Werror=implicit-function-declaration
#cgo CFLAGS: -Iinclude/python -Iinclude/numpy -Iinclude/hot
#cgo linux LDFLAGS: -lm
#cgo darwin LDFLAGS: -Wl,-undefined,dynamic_lookup
#include <Python.h>
#include <stdlib.h>
"""

_INIT = """
int hyperdrone_add_shim(PyObject *module);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyInit_gopy();
    if (module != NULL && hyperdrone_add_shim(module) != 0) {
        Py_CLEAR(module);
    }
    return module;
}
"""

GO_WRAPPERS = (
    Patch("replace gopy's compiler flags", r"(?:^#cgo .*\n)+(?s:.*?)^#include <Python.h>\n", _CGO_FLAGS),
    Patch("drop Py_complex, which is not limited API", r"^func complex\d+PyToGo\((?s:.*?)^}\n", ""),
    Patch("drop PyMethod_Check, which is not limited API", r"PyMethod_Check\(obj\)", "0"),
    Patch("link the hot calls", r'^import "C"\n', r'\g<0>import _ "hyperdrone/bindings/internal/hot"\n'),
    # With the next three, HD_CONTROL in the shim deals with Python, and Go never does.
    Patch("leave the GIL alone", r"^.*\b_saved_thread\b.*\n", ""),
    Patch("take a place for the error", r"^func core_\w+\(", r"\g<0>failure **C.char, "),
    Patch("put the error there", r"estr := (.*)\n.*PyErr_SetString.*\n.*C\.free.*", r"*failure = \1"),
)

C_GENERATOR = (
    Patch(
        "free the string behind a lone error result",
        r"^def add_checked_function\(.*\n",
        r"\g<0>    if retval and retval[0] == 'char*':\n"
        r"        return add_checked_string_function(mod, name, retval, params, failure_expression)\n",
    ),
)

# A fork does not wait for these calls, which only read or create objects. A new object gets its handle only
# when it is complete.
_CHANGE_NOTHING = """
    NewModel ConvertModel Load DescribeModel DescribeGraph Metadata InitialState CloneState ResetForwardState
    NoiseSeed CountPickle Unpickled Select SelectOutputs Recognize StateSettings Choices NewUnroll UnrollSteps
    NewOptimizer LR Save SaveOptimizer EncodeRLtools WriteFile Export SourceID Threads CPULevel
    CompareExport AirframePresets LoadAirframe DescribeAirframe CheckFlightPolicy PlayEpisodes
"""

# Ctrl-C waits for these calls, which are brief and cannot be undone. A fork does not wait, since a child
# cannot use their objects.
_SIMULATIONS = """
    NewQuadrotors NewPendulum ResetSimulator StepSimulator SimulatorStates QuadrotorTargets
    NewFlightTrainer StepFlightTrainer FlightTrainerDone FlightTrainerPolicy
    NewFlightTest ObserveFlightTest StepFlightTest FlightTestReport FlightTestTrack
    NewAgent LoadAgent SaveAgent AdvanceAgent RestartAgent ReadShared WriteShared
    AgentSteps AgentUpdates DescribeAgent SetAgent AgentReport AgentPolicy
"""

C_WRAPPERS = (
    Patch("drop PyAsyncMethods, which is not limited API", r"typedef PyAsyncMethods\*", "typedef void*"),
    Patch("include cgo's declarations", r'^#include "native_go.h"', '#include "_cgo_export.h"'),
    Patch(
        "include the shim's macro for calling Go", r'^#include "_cgo_export.h"', r'\g<0>\n#include "fork.h"'
    ),
    Patch("call Go through that macro", r"retval = (core_\w+)\(\)", r"HD_CONTROL(retval, 1, 1, \1)"),
    Patch("do so with arguments too", r"retval = (core_\w+)\(", r"HD_CONTROL(retval, 1, 1, \1, "),
    *(
        Patch(f"let a fork interrupt {name}", rf"1(, 1, core_{name})\b", r"0\1")
        for name in _CHANGE_NOTHING.split()
    ),
    *(Patch(f"let {name} finish", rf"1, 1, (core_{name})\b", r"0, 0, \1") for name in _SIMULATIONS.split()),
    Patch("wrap the init function", r"^MOD_INIT\(_native\)((?s:.*))", r"MOD_INIT(gopy)\1" + _INIT),
)

PYTHON_WRAPPERS = (
    Patch("drop the build machine's paths", r"^# gopy gen .*\n", ""),
    Patch("drop needless imports", r"^# the following .*\nimport os,sys,inspect,", "import "),
    Patch("drop the slow import of unused slice wrappers", r"^from \. import go\n", ""),
    Patch("stay in the working directory", r"^(?:cwd = |currentdir = |os\.chdir\().*\n", ""),
    Patch("keep the backslashes of Go's comments", r'^(def .*\n\t)"""', r'\1r"""'),
)
