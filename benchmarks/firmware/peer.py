"""emx-onnx-cgen's C behind an export's interface, so that one driver measures both."""

import math
from functools import cache
from pathlib import Path

import onnx
from emx_onnx_cgen.compiler import Compiler, CompilerOptions

from . import plain_onnx
from .workloads import Workload

# Its own switch. Which way is faster depends on the core.
INLINING = ((), ("EMX_NODE_FN=static __attribute__((noinline))",))

_HEADER = """\
#define PEER_INPUT_SIZE {inputs}
#define PEER_OUTPUT_SIZE {outputs}
typedef struct {{ int turn; float hidden[2][{units}]; }} peer_state_t;
void peer_reset(peer_state_t *state);
int peer_self_test(peer_state_t *state);
int peer_step(peer_state_t *state, const float *input, float *output);
"""
# The two states take turns, which spares a copy. logf is never called, and the Xtensa harness lacks it.
_SOURCE = """\
#include <string.h>
#include "peer.h"
float logf(float);
{generated}
void peer_reset(peer_state_t *state) {{ memset(state, 0, sizeof *state); }}
int peer_self_test(peer_state_t *state) {{ return 0; }}
int peer_step(peer_state_t *state, const float *input, float *output)
{{
    {step};
    return 0;
}}
"""
_STATELESS = "model((const void *)input, (void *)output)"
_RECURRENT = """const int turn = state->turn ^= 1;
    model((const void *)input, &state->hidden[turn], (void *)output, &state->hidden[!turn])"""


def write(workload: Workload, folder: Path) -> list[Path]:
    """Write a folder for each form of the workload."""
    folders = []
    for index, (header, source) in enumerate(_compile(workload)):
        folders.append(folder / f"form{index}")
        (folders[-1] / "src").mkdir(parents=True)
        (folders[-1] / "src" / "peer.h").write_text(header)
        (folders[-1] / "src" / "peer.c").write_text(source)
    return folders


@cache  # A new one would compile its templates again.
def _compiler() -> Compiler:
    # No heap and no file of weights, as its manual advises for firmware.
    return Compiler(CompilerOptions(large_temp_threshold_bytes=0, large_weight_threshold=0))


@cache
def _compile(workload: Workload) -> list[tuple[str, str]]:
    files = []
    for model in plain_onnx.forms(workload):
        (inputs, *state), outputs = map(_size, model.graph.input), _size(model.graph.output[0])
        header = _HEADER.format(inputs=inputs, outputs=outputs, units=state[0] if state else 1)
        generated = _compiler().compile(model)
        files.append((header, _SOURCE.format(generated=generated, step=_RECURRENT if state else _STATELESS)))
    return files


def _size(value: onnx.ValueInfoProto) -> int:
    return math.prod(axis.dim_value for axis in value.type.tensor_type.shape.dim)
