"""The ways in from other libraries and out to them. Each imports its format only when it is called."""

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
    """Read a model from a path or a binary file object, recognising the format by content.

    It reads what `Model.save` writes, the policy of a saved agent, RLtools' checkpoints (tar, HDF5 and
    checkpoint.h), ONNX, TorchScript, .pt2, Stable-Baselines3 zips, and the training checkpoints of rsl_rl,
    rl_games, skrl and Sample Factory and other PyTorch state dicts. Nothing in a file is executed. What a
    model cannot reproduce is refused, and so is a file that leaves open something which only you can know.

    Args:
        dtype: defaults to the file's, and so does `matmul`. These, `device` and `capability` are as
            for `Model`.
        vec_normalize: for Stable-Baselines3, the file that `VecNormalize.save` wrote. The model then
            takes raw observations. False states that the policy was trained without VecNormalize, or a
            state dict without a wrapper such as NormalizeObservation.
        fast_tanh: for an RLtools file that does not show it, whether its GRUs use the fast tanh.
        outputs: the name or the position of the output to give, or a list of them for a tuple in that
            order. Positions count all of the file's outputs from 0, but recurrent state cannot be chosen.
            Without it, our own files keep all their outputs, and other files with several are refused.
        time_major: for ONNX, TorchScript and .pt2, asks for a recurrent model that takes and gives
            [time, batch, ...], though the file is batch first, gives only the last step or takes a fixed
            number of steps.
        not_state: for those, the names of inputs that look like recurrent state and are ordinary ones, and
            of attributes that change on each call and never affect the output.
        input_shape: for TorchScript and .pt2, the shape of an input with its batch axis, or a list with
            one for each input. It is needed only if the file does not determine it.
        activation: for a training checkpoint or a state dict, that of the hidden layers, such as "elu".
        output_activation: that of its last layer: "identity", "tanh" and so on, or "argmax" for a discrete
            action. Neither is needed where the run's configuration or the framework says it.
        config: the run's configuration, as a file or a dict, if it does not lie where the framework put it.
        action_bounds: the low and high of the environment's action space. rl_games' PPO scales its actions
            to them, and those of other checkpoints are clipped to them.
    """
    if fast_tanh is not None and not isinstance(fast_tanh, bool):
        raise ArgumentError(f"fast_tanh: expected True, False or None, got {fast_tanh!r}")
    choices = replace(_choices(outputs, time_major, not_state), input_shapes=_input_shapes(input_shape))
    training = _training(activation, output_activation, config, action_bounds)
    where, rounded = _placement(dtype, device, capability), isinstance(matmul, str) and matmul == "bfloat16"
    model = _announce(_read(file, where, rounded, vec_normalize, fast_tanh, choices, training), outputs)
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
        if fast_tanh is not None and kind in ("zip", "onnx", *torch_file.KINDS):
            raise ArgumentError(f"fast_tanh is for RLtools' files, and {source.name} is not one")
        if kind not in ("onnx", "torchscript", "pt2") and (choices.time_major or choices.not_state):
            name = "time_major" if choices.time_major else "not_state"
            raise ArgumentError(
                f"{name} is for ONNX, TorchScript and .pt2 files, and {source.name} is not one"
            )
        if kind not in ("torchscript", "pt2") and choices.input_shapes:
            raise ArgumentError(
                f"input_shape is for TorchScript and .pt2 files, and {source.name} is not one"
            )
        if kind != "zip" and vec_normalize is not None and (kind, vec_normalize) != ("torch.save", False):
            raise ArgumentError(f"vec_normalize is for Stable-Baselines3 zips, and {source.name} is not one")
        if kind in ("onnx", "torchscript", "pt2"):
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
                raise ArgumentError(
                    f"vec_normalize is for Stable-Baselines3 zips, and {source.name} is not one"
                )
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
    """Trace a `torch.nn.Module` in evaluation mode, and check the result against the module.

    Training changes what it would in the module. Where no model trains alike, the result is frozen whole
    and optimizers refuse it.

    Args:
        example: an input with its batch axis, as an array or a tensor, or a tuple of them.
        dtype: defaults to the module's. `device` and `capability` are as for `Model`.
        outputs: if the module returns several things, the key, field name or position of the one to give,
            or a list of them, as for `load`. Positions count all of them from 0, nested ones too, but
            recurrent state cannot be chosen.
        time_major: asks for a recurrent model that takes and gives [time, batch, ...], though the module
            is batch first or gives only the last step.
        not_state: the names of inputs that look like recurrent state and are ordinary ones, and of
            attributes that change on each call and never affect the output.
    """
    choices = _choices(outputs, time_major, not_state)
    with importing():
        from . import torch_in

    with own_memory_errors():
        return _announce(
            torch_in.from_torch(module, example, _placement(dtype, device, capability), choices), outputs
        )


def export_onnx(model: Model, file: File) -> None:
    """Write the model's evaluation as ONNX. Recurrent state becomes further inputs and outputs.

    The output is named "output", and several are "output_0", "output_1" and so on.
    """
    with importing():
        from . import onnx_out

    model_handle(model)
    with own_memory_errors():
        onnx_out.export_onnx(model, file)


def export_rltools(model: Model, file: File, *, format: str | None = None, name: str = "policy") -> None:
    """Write an RLtools checkpoint, with an example that its readers can check.

    Args:
        format: "tar" or "hdf5". By default a path's suffix decides.
        name: the checkpoint's name, which PX4 shows.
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
        low, high = np.broadcast_arrays(*(np.array(bound, np.float64, ndmin=1) for bound in bounds))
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


def _announce(imported: "Imported", outputs: object) -> Model:
    with importing():
        from .outputs import in_asked_form

    _warn(imported.notes, stacklevel=4)
    return in_asked_form(imported.model, outputs)


def _warn(notes: Sequence[str], stacklevel: int) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=stacklevel)
