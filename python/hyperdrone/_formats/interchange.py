"""The public import and export functions. Each imports the code for a format only when it is needed."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._arrays import dtype_name
from .._bridge import File
from .._bridge.imports import importing
from .._errors import ArgumentError, own_memory_errors
from .._model.model import Model, model_handle, placement

if TYPE_CHECKING:
    from .source import Choices, Imported, Placement, Training

_GRAPHS = ("onnx", "torchscript", "pt2")
# The options that only some files take: those files as a message names them, and their formats.
_OPTIONS = {
    # For the last two formats, the core gives the error.
    "fast_tanh": ("RLtools' files", ("tar", "header", "hdf5", "safetensors", "unsupported")),
    "time_major": ("ONNX, TorchScript and .pt2 files", _GRAPHS),
    "not_state": ("ONNX, TorchScript and .pt2 files", _GRAPHS),
    "input_shape": ("TorchScript and .pt2 files", ("torchscript", "pt2")),
    "vec_normalize": ("Stable-Baselines3 zips", ("zip",)),
}


def load(
    file: File,
    *,
    dtype: DTypeLike | None = None,
    matmul: str | None = None,
    device: str = "cpu",
    capability: str = "gradient",
    vec_normalize: File | Literal[False] | None = None,
    fast_tanh: bool | None = None,
    outputs: str | int | Sequence[str | int] | None = None,
    time_major: bool = False,
    not_state: str | Sequence[str] = (),
    input_shape: Sequence[int] | Sequence[Sequence[int]] | None = None,
    activation: str | None = None,
    output_activation: str | None = None,
    config: File | Mapping[str, object] | None = None,
    action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
) -> Model:
    """Load a model from a file, whose format is recognised by its content.

    These formats are supported:

    - hyperdrone's own, from `Model.save`, and the policy of a saved agent;
    - RLtools checkpoints: tar, HDF5 and checkpoint.h;
    - ONNX, TorchScript and .pt2;
    - Stable-Baselines3 zips;
    - training checkpoints of rsl_rl, rl_games, skrl and Sample Factory, and other PyTorch state dicts.

    No code in the file is executed. If a model cannot reproduce the file, or if the file omits something
    that the result depends on, the error says what is missing and which argument supplies it.

    Args:
        file: a path or a binary file object.
        dtype: as for `Model`. The default is the file's.
        matmul: as for `Model`. The default is the file's.
        device: as for `Model`.
        capability: as for `Model`.
        vec_normalize: for Stable-Baselines3, the file that `VecNormalize.save` wrote. The model then takes
            raw observations. Pass False if the policy was trained without VecNormalize or, for a state
            dict, without a wrapper such as NormalizeObservation.
        fast_tanh: whether the GRUs of an RLtools file use the fast tanh, if the file does not show that.
        outputs: the name or position of the output to keep, or a list of them to get a tuple in that order.
            Positions count all of the file's outputs from 0, but recurrent state cannot be chosen. By
            default, files that hyperdrone wrote keep all their outputs, and other files must have only one.
        time_major: for ONNX, TorchScript and .pt2, build a recurrent model that takes and returns
            [time, batch, ...], even though the file is batch first, returns only the last step or takes a
            fixed number of steps.
        not_state: for the same formats, the names of ordinary inputs that look like recurrent state, and of
            attributes that change on each call but never affect the output.
        input_shape: for TorchScript and .pt2, the input's shape including its batch axis, or a list with
            one for each input. It is needed only if the file does not determine it.
        activation: for a training checkpoint or a state dict, the activation of the hidden layers, such as
            "elu". It is needed only if neither the run's configuration nor the framework determines it.
        output_activation: likewise for the last layer: "identity", "tanh" and so on, or "argmax" for a
            discrete action.
        config: the training run's configuration, as a file or a dict, if it is no longer where the
            framework saved it.
        action_bounds: the (low, high) of the environment's action space. The actions of rl_games' PPO are
            scaled to these bounds, and those of other checkpoints are clipped to them.

    Returns:
        The model.
    """
    if fast_tanh is not None and not isinstance(fast_tanh, bool):
        raise ArgumentError(f"fast_tanh: expected True, False or None, got {fast_tanh!r}")
    choices = replace(_choices(outputs, time_major, not_state), input_shapes=_input_shapes(input_shape))
    training = _training(activation, output_activation, config, action_bounds)
    where, rounded = _placement(dtype, device, capability), isinstance(matmul, str) and matmul == "bfloat16"
    model = _finish(_read(file, where, rounded, vec_normalize, fast_tanh, choices, training), outputs)
    # Importers check their result in full precision. A copy would not resume a checkpoint's noise.
    done = matmul is None or (isinstance(matmul, str) and matmul == model.matmul)
    return model if done else model.to(matmul=matmul)


@own_memory_errors()
def _read(
    file: File,
    where: "Placement",
    rounded: bool,
    vec_normalize: File | Literal[False] | None,
    fast_tanh: bool | None,
    choices: "Choices",
    training: "Training",
) -> "Imported":
    with importing():
        from . import checkpoint, foreign, torch_file
        from .outputs import keep_outputs
        from .source import opened

    with opened(file) as source:
        kind = source.format()
        kind = torch_file.kind(source, kind) or kind
        if kind in ("unsupported", "onnx") and (cause := foreign.of_file(source.read(foreign.HEAD_BYTES))):
            raise source.error(cause)
        given = {
            "fast_tanh": fast_tanh is not None,
            "time_major": choices.time_major,
            "not_state": bool(choices.not_state),
            "input_shape": bool(choices.input_shapes),
            # A state dict accepts only False.
            "vec_normalize": vec_normalize is not None and (kind, vec_normalize) != ("torch.save", False),
        }
        for name, (files, kinds) in _OPTIONS.items():
            if given[name] and kind not in kinds:
                raise source.wrong_option(name, files)
        if kind in _GRAPHS:
            training.refuse_for(source)
        if kind == "onnx":
            with importing():
                from . import onnx_in

            return onnx_in.read(source, where, choices)
        if kind in ("torchscript", "pt2"):
            with importing():
                from . import torch_graph

            return torch_graph.read(source, kind, where, choices)
        if kind == "torch.save":
            with importing():
                from . import state_dicts

            whole = state_dicts.read(source, where, training, vec_normalize is False)
        elif kind == "zip":
            with importing():
                from . import agent, sb3

            if (policy := agent.member(source, agent.POLICY)) is None:
                whole = sb3.read(source, where, vec_normalize)
            elif vec_normalize is not None:
                raise source.wrong_option("vec_normalize", "Stable-Baselines3 zips")
            else:
                whole = checkpoint.read(policy, where, rounded, None)
        elif kind == "hdf5":
            with importing():
                from . import rltools

            whole = rltools.read_hdf5(source, where, fast_tanh)
        else:
            whole = checkpoint.read(source, where, rounded, fast_tanh)
        if kind != "torch.save":  # Only now, since a damaged checkpoint can look like any of these.
            training.refuse_for(source)
        if choices.outputs is None:
            return whole
        return replace(whole, model=keep_outputs(whole.model, choices.outputs, source))


def from_torch(
    module: Any,
    example: Any,
    *,
    dtype: DTypeLike | None = None,
    device: str = "cpu",
    capability: str = "gradient",
    outputs: str | int | Sequence[str | int] | None = None,
    time_major: bool = False,
    not_state: str | Sequence[str] = (),
) -> Model:
    """Convert a `torch.nn.Module` to a model.

    The module is traced in evaluation mode, and the result is checked against it. Training the model
    changes the same parameters as training the module would. If that cannot be arranged, the whole model is
    frozen, and optimizers refuse it.

    Args:
        module: the module to convert.
        example: an example input including its batch axis, as an array or a tensor, or a tuple of them.
        dtype: as for `Model`. The default is the module's.
        device: as for `Model`.
        capability: as for `Model`.
        outputs: if the module returns several values, the key, field name or position of the one to keep,
            or a list of them, as for `load`. Positions count all values from 0, including nested ones, but
            recurrent state cannot be chosen.
        time_major: build a recurrent model that takes and returns [time, batch, ...], even though the
            module is batch first or returns only the last step.
        not_state: the names of ordinary inputs that look like recurrent state, and of attributes that
            change on each call but never affect the output.

    Returns:
        The model.
    """
    choices = _choices(outputs, time_major, not_state)
    with importing():
        from . import torch_in

    with own_memory_errors():
        return _finish(
            torch_in.from_torch(module, example, _placement(dtype, device, capability), choices), outputs
        )


def export_onnx(model: Model, file: File) -> None:
    """Export a model, in evaluation mode, as an ONNX file.

    The output is named "output", or "output_0", "output_1" and so on if there are several. Recurrent state
    becomes additional inputs and outputs.

    Args:
        model: the model to export.
        file: a path or a binary file object.
    """
    with importing():
        from . import onnx_out

    model_handle(model)
    with own_memory_errors():
        onnx_out.export_onnx(model, file)


def export_rltools(model: Model, file: File, *, format: str | None = None, name: str = "policy") -> None:
    """Export a model as an RLtools checkpoint.

    The checkpoint includes an example input and output, with which a reader can check that it loaded
    correctly.

    Args:
        model: the model to export.
        file: a path or a binary file object.
        format: "tar" or "hdf5". By default it follows from the path's suffix.
        name: the checkpoint's name, which PX4 displays.
    """
    with importing():
        from . import rltools

    model_handle(model)
    with own_memory_errors():
        _warn(rltools.export_rltools(model, file, format, name), stacklevel=3)


def _placement(dtype: DTypeLike | None, device: str, capability: str) -> "Placement":
    with importing():
        from .source import Placement

    name = None if dtype is None else dtype_name(dtype)
    placement(name, device, capability)
    return Placement(name, device, capability)


def _choices(outputs: object, time_major: object, not_state: object) -> "Choices":
    with importing():
        from .source import Choices

    items: Sequence[Any] = outputs if isinstance(outputs, list | tuple) else [outputs]
    valid = all(isinstance(item, str | numbers.Integral) and not isinstance(item, bool) for item in items)
    if outputs is not None and not (items and valid):
        raise ArgumentError(f"outputs: expected a name, a position or a list of them, got {outputs!r}")
    chosen = None if outputs is None else tuple(str(i) if isinstance(i, str) else int(i) for i in items)
    if not isinstance(time_major, bool):
        raise ArgumentError(f"time_major: expected True or False, got {time_major!r}")
    names = (not_state,) if isinstance(not_state, str) else not_state
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"not_state: expected a name or a list of names, got {not_state!r}")
    return Choices(chosen, time_major, tuple(names))


def _training(
    activation: str | None,
    output_activation: str | None,
    config: File | Mapping[str, object] | None,
    bounds: Any,
) -> "Training":
    with importing():
        from .source import Training

    if bounds is None:
        return Training(activation, output_activation, config)
    try:
        low, high = np.broadcast_arrays(
            *(np.atleast_1d(bound).astype(np.float64, casting="same_kind") for bound in bounds)
        )
        if low.ndim == 1 and (low < high).all():
            return Training(activation, output_activation, config, (low, high))
    except (TypeError, ValueError, OverflowError):
        pass
    raise ArgumentError(f"action_bounds: expected (low, high) with low < high, got {bounds!r}")


def _input_shapes(given: object) -> tuple[tuple[int, ...], ...]:
    def is_shape(item: object) -> bool:
        sizes = item if isinstance(item, list | tuple) else ()
        whole = all(isinstance(n, numbers.Integral) and not isinstance(n, bool) and int(n) > 0 for n in sizes)
        return whole and 0 < len(sizes) <= 8

    shapes: Any = [given] if is_shape(given) else given
    if given is not None and not (isinstance(shapes, list | tuple) and shapes and all(map(is_shape, shapes))):
        raise ArgumentError(f"input_shape: expected sizes such as (1, 48), or a list of those, got {given!r}")
    return tuple(tuple(map(int, shape)) for shape in shapes or ())


def _finish(imported: "Imported", outputs: object) -> Model:
    with importing():
        from .outputs import in_asked_form

    _warn(imported.notes, stacklevel=4)
    return in_asked_form(imported.model, outputs)


def _warn(notes: Sequence[str], stacklevel: int) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=stacklevel)
