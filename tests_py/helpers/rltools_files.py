"""Makes RLtools checkpoints in each container, and evaluates them, with no part of hyperdrone.

A group is a dict, in which a dict or an array is a child and anything else an attribute.
"""

import io
import tarfile

import h5py
import numpy as np

RANDOM = np.random.default_rng(0)
WINDOW = ("kernel_height", "kernel_width", "stride_h", "stride_w", "padding_h", "padding_w")
ACTIVATIONS = {"IDENTITY": lambda x: x, "RELU": lambda x: np.maximum(x, 0), "TANH": np.tanh}


def noise(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


def randomized(model):
    """Leave no parameter at its initial value, which a reader that skips it would have too."""
    random = np.random.default_rng(1)
    for name, values in model.parameters.items():
        positive = name.endswith(("running_var", "precision", "gamma"))
        spread = 1 / np.sqrt(values[0].size) if values.ndim > 1 else 0.5
        values[...] = random.uniform(*((0.5, 1.5) if positive else (-spread, spread)), values.shape)
    return model


def parameters(**shapes):
    return {name: {"parameters": noise(*shape) / 2} for name, shape in shapes.items()}


def chain(*layers):
    return {"type": "sequential", "layers": {str(i): layer for i, layer in enumerate(layers)}}


def dense(n, units, activation="TANH"):
    return {
        "type": "dense",
        "activation_function": activation,
        **parameters(weights=(units, n), biases=(units,)),
    }


def conv(n, out, window=(3, 3, 1, 1, 1, 1), activation="RELU", normalization="NONE"):
    layer = {
        "type": "conv2d",
        "output_channels": out,
        "input_channels": n,
        **dict(zip(WINDOW, window, strict=True)),
    }
    layer |= {"activation_function": activation, "normalization": normalization}
    layer |= parameters(weights=(out, *window[:2], n), biases=(out,))
    if normalization != "NONE":
        layer |= parameters(gamma=(out,), beta=(out,))
    if normalization == "BATCH_NORM":
        layer |= {"running_mean": noise(out), "running_var": 1 + noise(out) ** 2}
    return layer


def windows(x, window, fill=0.0):
    """[..., H, W, C] gives [..., H', W', C, kh, kw]."""
    kh, kw, sh, sw, ph, pw = window
    x = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(ph, ph), (pw, pw), (0, 0)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, (kh, kw), axis=(-3, -2))[..., ::sh, ::sw, :, :, :]


def evaluate(layer, x):
    p = {
        name: child["parameters"]
        for name, child in layer.items()
        if isinstance(child, dict) and "parameters" in child
    }
    f = ACTIVATIONS[layer.get("activation_function", "IDENTITY")]
    window = [layer.get(name) for name in WINDOW]
    match layer.get("type"):
        case "sequential":
            for inner in layer["layers"].values():
                x = evaluate(inner, x)
            return x
        case "dense":
            return f(x.astype("float64") @ p["weights"].T + p["biases"])
        case "conv2d":
            patches = windows(x.astype("float64"), window)
            u = np.einsum("...cpq,opqc->...o", patches, p["weights"]) + p["biases"]
            if "gamma" in p:
                mean = layer.get("running_mean", u.mean((-3, -2, -1), keepdims=True))
                variance = layer.get("running_var", u.var((-3, -2, -1), keepdims=True))
                u = p["gamma"] * (u - mean) / np.sqrt(variance + 1e-5) + p["beta"]
            return f(u)
        case "resnet_block":
            skip = evaluate(layer["downsample"], x) if "downsample" in layer else x
            return np.maximum(evaluate(layer["conv2"], evaluate(layer["conv1"], x)) + skip, 0)
        case "max_pool2d":
            return windows(x, window, -np.inf).max((-2, -1))
        case "avg_pool2d":
            return x.mean((-3, -2))
        case "flatten":
            return x.reshape(*x.shape[:-3], -1)
        case "unflatten":
            return x.reshape(*x.shape[:-1], layer["height"], layer["width"], layer["channels"])
        case "embedding":
            return p["weights"][x[..., 0].astype(int)]
        case "parallel":
            branches = [child for name, child in layer.items() if name.startswith(("pipeline_", "branch_"))]
            y = np.concatenate([evaluate(*pair) for pair in zip(branches, x, strict=True)], -1)
            return evaluate(layer["head"], y) if "head" in layer else y
    if "multi_agent_wrapper" in layer:
        content = layer["multi_agent_wrapper"]["content"]
        n = content["layers"]["0"]["weights"]["parameters"].shape[1]
        return evaluate(content, x.reshape(*x.shape[:-1], -1, n)).reshape(*x.shape[:-1], -1)
    return np.clip(x, -1, 1)


def with_example(actor, x, y):
    inputs = {str(i): part for i, part in enumerate(x if isinstance(x, tuple) else (x,))}
    return {"actor": actor, "example": {"inputs": inputs, "outputs": {"0": y.astype("float32")}}}


def split(group):
    children = {name: item for name, item in group.items() if isinstance(item, dict | np.ndarray)}
    return {name: str(item) for name, item in group.items() if name not in children}, children


def as_tar(tree):
    def members(item, path):
        if isinstance(item, np.ndarray):
            attributes, children = {"type": "tensor", "dtype": item.dtype, "num_dims": item.ndim}, {}
            attributes |= {f"dim_{i}": size for i, size in enumerate(item.shape)}
            yield path + "data", item.tobytes()
        else:
            attributes, children = split(item)
        if attributes:
            yield path + "meta", "".join(f"{key}: {value}\n" for key, value in attributes.items()).encode()
        for name, child in children.items():
            yield from members(child, f"{path}{name}/")

    result = io.BytesIO()
    with tarfile.open(fileobj=result, mode="w") as archive:
        for name, content in members(tree, ""):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return result.getvalue()


def as_hdf5(tree, edit=None):
    def fill(group, item):
        attributes, children = split(item)
        group.attrs.update(attributes)
        for name, child in children.items():
            if isinstance(child, dict):
                fill(group.create_group(name), child)
            else:
                group[name] = child

    result = io.BytesIO()
    with h5py.File(result, "w") as file:
        fill(file, tree)
        if edit:
            edit(file)
    return result.getvalue()


def as_header(tree):
    def namespace(name, item):
        if isinstance(item, np.ndarray):
            values = ", ".join(float(value).hex() + "f" for value in item.flat)
            return f"""namespace {name} {{ constexpr float memory[] = {{{values}}};
                using SHAPE = tensor::Shape<int, {str(list(item.shape))[1:-1]}>;
                using SPEC = tensor::Specification<float, int, SHAPE>; }}\n"""
        attributes, children = split(item)
        children |= {f"layer_{i}": layer for i, layer in children.pop("layers", {}).items()}
        kind = attributes.get("type", "multi_agent_wrapper" if children else "td3_sampling")
        children |= children.pop("multi_agent_wrapper", {})
        numbered = ("output_channels", *WINDOW, "height", "width", "channels")
        arguments = ["POLICY", "unsigned long", *(attributes[key] for key in numbered if key in attributes)]
        for key, scope in [("activation_function", "ActivationFunction"), ("normalization", "Normalization")]:
            arguments += [f"nn::{scope}::{attributes[key]}"] if key in attributes else []
        body = "".join(
            namespace(
                {"parameters": "parameters_memory"}.get(key, f"_{key}" if key.isdigit() else key), child
            )
            for key, child in children.items()
        )
        body += f"using CONFIG = nn::layers::{kind}::Configuration<{', '.join(arguments)}>; using TYPE = T;\n"
        if "input_channels" in attributes:
            body += f"using INPUT_SHAPE = tensor::Shape<int, {attributes['input_channels']}>;\n"
        return f"namespace {name} {{\n{body}}}\n"

    return "".join(namespace(f"rl_tools::checkpoint::{name}", item) for name, item in tree.items()).encode()
