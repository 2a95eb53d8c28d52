"""Every array in a checkpoint under a dotted name, however the file nests them."""

import re
from collections.abc import Iterable
from typing import Any

from ..torch_file.checks import RefusalError, shown
from ..torch_file.pickles import Call, Global
from ..torch_file.saved import Saved, shape_of
from ..torch_file.weights import Weights

MAX_DEPTH, MAX_NAME, MAX_CHARACTERS = 64, 1000, 4_000_000
# What torch.compile and DataParallel put into names.
_WRAPPERS = ("_orig_mod", "module")
_STATISTIC = re.compile("mean|std|var|scale|norm|rms|bias|offset|low|high", re.IGNORECASE)
_FACTOR = re.compile(r"(obs|observation|state|input|act|action)s?_(scale|bias|offset|mean)|max_action")


class Contents(Weights):
    def __init__(self, saved: Saved) -> None:
        super().__init__({}, saved)
        root = saved.root
        while len(inner := entries(root)) == 1 and not isinstance(key := next(iter(inner)), str):
            root = inner[key]  # rl_games may file a checkpoint under the number of its GPU
        self.top = entries(root)
        self.whole_modules: dict[str, Call] = {}
        self.module_names: set[str] = set()
        """Includes modules without parameters, if the file has kept the metadata of `state_dict()`."""
        self.settings: dict[str, bool | str] = {}
        """The entries that are flags or text, such as a script's arguments."""
        self._characters = 0
        self._walk(root, "", 0)

    def __contains__(self, name: str) -> bool:
        return name in self.left

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.left)

    def drop(self, *prefixes: str) -> None:
        self.left = {name: value for name, value in self.left.items() if not name.startswith(prefixes)}

    def axes(self, name: str) -> int:
        return len(shape_of(self.left.get(name), f"the tensor {shown(name)}"))

    def shape(self, name: str, axes: int) -> tuple[int, ...]:
        shape = shape_of(self.left.get(name), f"the tensor {shown(name)}")
        if len(shape) != axes:
            raise RefusalError(
                f"the tensor {shown(name)} has shape {list(shape)}, but should have {axes} axes"
            )
        return shape

    def modules_after(self, layer: str) -> int | None:
        """Count the modules after a layer in its Sequential. None if the file does not show them."""
        parent, dot, index = layer.rpartition(".")
        if layer not in self.module_names or not is_index(index):
            return None
        count = 0
        while f"{parent}{dot}{int(index) + count + 1}" in self.module_names:
            count += 1
        return count

    def _walk(self, value: Any, name: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise RefusalError(f"its contents are nested deeper than the limit of {MAX_DEPTH}")
        if _is_array(value, name):
            if self.left.setdefault(name, value) is not value:
                raise RefusalError(f"it has two tensors named {shown(name)}")
            return
        children: Iterable[tuple[object, object]] = entries(value).items()
        if isinstance(value, list | tuple):
            children = enumerate(value)
        elif isinstance(value, Call):
            state = entries(value.state)
            if "_modules" in state:
                self.whole_modules[name] = value
                return
            if "_metadata" in state:
                for key in entries(state["_metadata"]):
                    self.module_names.add(self._joined(name, key))
            else:
                children = [*children, ("", value.state), ("", value.arguments)]
        for i, (key, child) in enumerate(children):
            if isinstance(child, list | tuple | dict | Call):
                self._walk(child, self._joined(name, key if isinstance(key, str) else str(i)), depth + 1)
            elif isinstance(key, str) and isinstance(child, bool | str):
                self.settings[self._joined(name, key)] = child
            elif not name and isinstance(key, str) and _is_factor(key, child):
                self.left[self._joined(name, key)] = child
            else:
                self._count(0)

    def _joined(self, name: str, key: object) -> str:
        if not isinstance(key, str) or len(name) + len(key) > MAX_NAME:
            raise RefusalError(
                f"it has a name that is damaged, or longer than the limit of {MAX_NAME} characters"
            )
        self._count(len(name) + len(key))
        parts = [part for part in key.split(".") if part and part not in _WRAPPERS]
        return ".".join([name, *parts] if name else parts)

    def _count(self, characters: int) -> None:
        """Limit the total work. A small pickle can refer to one part many times."""
        self._characters += characters + 4
        if self._characters > MAX_CHARACTERS:
            raise RefusalError(f"its entries' names exceed the limit of {MAX_CHARACTERS} characters")


def entries(value: object) -> dict[Any, Any]:
    """Return the items of a dict or of a pickled subclass, or {} for any other value."""
    return value.items if isinstance(value, Call) else value if isinstance(value, dict) else {}


def is_index(text: str) -> bool:
    return re.fullmatch("0|[1-9][0-9]{0,5}", text) is not None


def _is_factor(key: str, value: object) -> bool:
    """A plain number beside the weights counts as a tensor, unless it changes nothing."""
    neutral = 1 if key.endswith(("scale", "max_action")) else 0
    return isinstance(value, int | float) and value != neutral and bool(_FACTOR.fullmatch(key))


def _is_array(value: object, name: str) -> bool:
    """Statistics may also have been saved with numpy, or as a list."""
    if isinstance(value, list | tuple):
        is_statistic = _STATISTIC.search(name.rpartition(".")[2])
        return bool(is_statistic) and any(isinstance(item, float) for item in value[:64])
    if not isinstance(value, Call) or not isinstance(callee := value.callee, Global):
        return False
    if callee.module.startswith("numpy"):
        return callee.name in ("_reconstruct", "_frombuffer")
    return callee.module.startswith("torch") and callee.name.startswith("_rebuild")


_OTHER = re.compile(
    r"(^|_)(critics?\d?|discriminator|teacher|optim\w*|scheduler|rewards?|returns?|loss(es)?|rng"
    r"|log_alpha|log_ent_coef|epoch|iter|iteration|global_step)(_|$)"
    # "target" alone may be the place to which a drone flies.
    r"|(^|_)target_(actor|policy|q)(_|$)|(actor|policy|q|net|network)_targ(et)?(_|$)"
)
# These count only for a module. A tensor named "max_value" or "v" may well scale an observation.
_OTHER_MODULE = re.compile(
    r"(^|_)(value|vf|qf\d?|q\d)(_|\d|$)|^(amp|rnd|disc|opt|ret)(_|$)|^(fc_?)?v(_net|_head|_layer)?$"
    r"|^target_net"
)
_SHARED = re.compile(
    r"(actor|policy|shared)_?(and_)?(critic|value)|(critic|value)_?(and_)?(actor|policy|shared)"
)
_ACTOR = re.compile(r"(actor|student)(_[a-z_]+)?")
_NOISE = re.compile(r"(^|[._])log_?(std|sigma)s?([._]|$)")


def is_outside_actor(name: str) -> bool:
    """Whether a tensor's name shows that it cannot affect the deterministic action.

    That holds for critics, target networks, optimizers and exploration noise, but nothing else in an actor.
    """
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    parts = _SHARED.sub("agent", words).split(".")
    for count, part in enumerate(parts, 1):
        if _OTHER.search(part) or (count < len(parts) and _OTHER_MODULE.search(part)):
            return True
        if _ACTOR.fullmatch(part):
            break
    return bool(_NOISE.search(words))
