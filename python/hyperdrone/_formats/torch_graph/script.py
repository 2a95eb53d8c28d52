"""Reads a TorchScript archive: a pickle of the module's attributes, and the text of its methods."""

import ast
from typing import Any

from ..torch_file.checks import RefusalError, expect, fields
from ..torch_file.pickles import Call, Global
from ..torch_file.saved import Saved, from_zip, is_tensor, requires_grad
from ..torch_file.zips import Zip
from .code import Code
from .graph import Example, Graph, pickled
from .interpreter import Interpreter
from .machine import Machine
from .tensors import MAX_DEPTH, Instance, Stored, Tensor, leaves

_WHAT = "the archive"
_RESETS = ("reset", "reset_memory", "reset_state", "reset_hidden_state", "reset_hidden")
_WRAPPERS = {"restore_type_tag", *(f"build_{kind}list" for kind in ("int", "double", "bool", "tensor"))}
# Before this version of the format, dividing integers rounded.
_TRUE_DIVISION = 4


class Script(Graph):
    def __init__(self, archive: Zip) -> None:
        folder = next(name for name in archive.members if name.endswith("/constants.pkl")).partition("/")[0]
        self._code = Code(archive, folder)
        self._data, self._constants = (from_zip(archive, _WHAT, record) for record in ("data", "constants"))
        self._stored: dict[Call, Stored] = {}
        self._paths: dict[Instance, str] = {}
        versions = archive.members.keys() & {f"{folder}/version", f"{folder}/.data/version"}
        self._old = any(int(archive.read(name)[:9]) < _TRUE_DIVISION for name in versions)
        self._cls = self.fresh()["self"].cls
        self.stored = list(self._stored.values())
        members = self._code.members(self._cls)
        if not isinstance(forward := members.get("forward"), ast.FunctionDef):
            raise RefusalError("its module has no forward method")
        if "__forward_hooks__" in members or "__forward_pre_hooks__" in members:
            raise RefusalError(
                "its outermost module has forward hooks; wrap it in another, such as Sequential"
            )
        self._formals = forward.args.args[1:]
        needed = len(self._formals) - len(forward.args.defaults)
        slots = [[name for _, name in leaves(_slots(a.arg, a.annotation))] for a in self._formals]
        if others := [a.arg for a, each in zip(self._formals[:needed], slots, strict=False) if not each]:
            raise RefusalError(f"the argument {others[0]!r} of forward is not a tensor or a tuple of tensors")
        self.names = [name for each in slots for name in each]
        self.required = sum(map(len, slots[:needed]))
        self.examples = None
        if f"{folder}/traced_inputs.pkl" in archive.members:
            saved = from_zip(archive, _WHAT, "traced_inputs")  # torch leaves their numbers out.
            traced = [x for _, x in leaves(self._object(saved, saved.root, "an input", {}, 0))]
            if len(traced) == len(self.names) and all(isinstance(x, Tensor) for x in traced):
                self.examples = [Example(x.stored.shape, x.stored.element) for x in traced]

    def fresh(self) -> dict[str, Any]:
        made: dict[int, Any] = {}
        self._paths = {}
        module = expect(self._object(self._data, self._data.root, "", made, 0), Instance, "its module")
        constants = {
            f"c{i}": self._object(self._constants, item, f"CONSTANTS.c{i}", made, 0)
            for i, item in enumerate(expect(self._constants.root, tuple, "constants.pkl"))
        }
        return {"self": module, "CONSTANTS": Instance("", constants)}

    def forward(self, m: Machine, held: dict[str, Any], inputs: list[Tensor]) -> Any:
        given = dict(zip(self.names, inputs, strict=False))

        def filled(slot: Any) -> Any:
            return tuple(map(filled, slot)) if isinstance(slot, tuple) else given[slot]

        slots = {a.arg: _slots(a.arg, a.annotation) for a in self._formals}
        named = {arg: filled(slot) for arg, slot in slots.items() if any(n in given for _, n in leaves(slot))}
        return self._run(m, held, "forward", named)

    def reset(self, m: Machine, held: dict[str, Any]) -> str | None:
        for name in _RESETS:
            method = self._code.members(self._cls).get(name)
            if isinstance(method, ast.FunctionDef) and len(method.args.args) - len(method.args.defaults) == 1:
                self._run(m, held, name, {})
                return name
        return None

    def _run(self, m: Machine, held: dict[str, Any], method: str, named: dict[str, Any]) -> Any:
        m.old_division = self._old
        return Interpreter(self._code, m, held["CONSTANTS"], self._paths).method(
            held["self"], method, [], named
        )

    def _object(
        self, saved: Saved, item: Any, path: str, made: dict[int, Any], depth: int, parameter: bool = False
    ) -> Any:
        """Rebuild a pickled value. What the pickle shares stays shared."""
        if isinstance(item, int | float | str | None):
            return item
        if depth > MAX_DEPTH:
            raise RefusalError(f"its attributes nest deeper than the limit of {MAX_DEPTH}")
        if id(item) not in made:
            made[id(item)] = self._rebuilt(saved, item, path[-200:], made, depth + 1)
        if parameter and is_tensor(item):
            self._stored[item].trains = requires_grad(item)
        return made[id(item)]

    def _rebuilt(self, saved: Saved, item: Any, path: str, made: dict[int, Any], depth: int) -> Any:
        def inner(part: Any, parameter: bool = False, name: str = "") -> Any:
            return self._object(saved, part, f"{path}.{name}".strip("."), made, depth, parameter)

        if is_tensor(item):
            if item not in self._stored:
                self._stored[item] = pickled(saved, item, path, trains=False)
            return Tensor(stored=self._stored[item])
        if isinstance(item, list | tuple):
            return type(item)(map(inner, item))
        if isinstance(item, dict):
            return {name: inner(part) for name, part in item.items()}
        callee = item.callee if isinstance(item, Call) else None
        if callee == Global("torch", "device"):
            return "cpu"
        if isinstance(callee, Global) and callee.name in _WRAPPERS:
            return inner(fields(item.arguments, 1, _WHAT)[0])
        if not isinstance(callee, Global) or not callee.module.startswith("__torch__"):
            return Instance("")  # It matters only if the code uses it.
        module = Instance(f"{callee.module}.{callee.name}")
        if callee.module.startswith("__torch__.torch.classes") or "__setstate__" in self._code.members(
            module.cls
        ):
            hint = "; save the module before quantizing it" * ("quantized" in module.cls)
            raise RefusalError(
                f"{module.cls} has its own way to load its state, which is not supported{hint}"
            )
        parameters = set(self._code.listed(module.cls, "__parameters__"))
        for name, part in expect(item.state, dict, f"the state of {module.cls}").items():
            # As after eval().
            module.attributes[name] = False if name == "training" else inner(part, name in parameters, name)
        self._paths[module] = path
        return module


def _slots(name: str, annotation: ast.expr | None) -> Any:
    """Name the tensors of an argument, in its structure. Other arguments keep their defaults."""
    match annotation:
        case ast.Name("Tensor"):
            return name
        case ast.Subscript(ast.Name("Optional"), inner):
            return _slots(name, inner)
        case ast.Subscript(ast.Name("Tuple"), inner):
            return tuple(
                _slots(f"{name}[{i}]", part) for i, part in enumerate(getattr(inner, "elts", [inner]))
            )
    return ()
