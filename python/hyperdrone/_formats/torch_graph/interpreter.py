"""Walks TorchScript's syntax tree. A name in it can reach only the file's own code and our operations."""

import ast
import math
from dataclasses import dataclass
from typing import Any

from ..torch_file.checks import RefusalError, shown
from . import scalars
from .code import Code
from .machine import Machine
from .tensors import MAX_DEPTH, Instance, RunError, Tensor

Scope = dict[str, Any]

_LITERALS = {"inf": math.inf, "nan": math.nan}
_BUILTINS = {"int", "float", "bool", "str", "len", "print"}
_NAMESPACES = ("torch", "ops.prim", "ops.aten")
_TYPES: dict[str, tuple[type, ...]] = {
    "Tensor": (Tensor,), "int": (int,), "float": (float,), "bool": (bool,), "str": (str,),
    "NoneType": (type(None),), "list": (list,), "tuple": (tuple,),
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class _Name:
    """A dotted name, such as that of an operation or a function."""

    text: str


class Interpreter:
    def __init__(self, code: Code, m: Machine, constants: Instance, paths: dict[Instance, str]) -> None:
        self._code, self._m, self._constants, self._paths = code, m, constants, paths
        self._depth = 0

    def method(self, owner: Instance, name: str, args: list[Any], kwargs: Scope) -> Any:
        function = self._code.members(owner.cls).get(name)
        if not isinstance(function, ast.FunctionDef):
            raise RefusalError(f"the class {shown(owner.cls)} has no method {shown(name)}")
        outer = self._m.place
        if path := self._paths.get(owner):
            self._m.place = f'"{path}" ({owner.cls.rpartition(".")[2]})'
        result = self._function(function, [owner, *args], kwargs)
        self._m.place = outer
        return result

    def _function(self, function: ast.FunctionDef, args: list[Any], kwargs: Scope) -> Any:
        names, defaults = [arg.arg for arg in function.args.args], function.args.defaults
        self._m.count(len(names))
        scope = dict(zip(names[: len(args)], args, strict=True)) | kwargs
        for name, default in zip(reversed(names), reversed(defaults), strict=False):
            if name not in scope:
                scope[name] = self._value(default, {})
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise RefusalError(f"its calls nest deeper than the limit of {MAX_DEPTH}")
        # torch writes a function with one return, at its end.
        *body, last = function.body
        self._block(body if isinstance(last, ast.Return) else function.body, scope)
        result = self._value(last.value, scope) if isinstance(last, ast.Return) and last.value else None
        self._depth -= 1
        return result

    def _block(self, body: list[ast.stmt], scope: Scope) -> None:
        for node in body:
            self._m.count()
            match node:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self._value(value, scope), scope)
                case ast.Expr(value):
                    self._value(value, scope)
                case ast.If(test, yes, no):
                    self._block(yes if self._holds(test, scope) else no, scope)
                case ast.For(target, ast.Call(ast.Name("range"), [count]), inner, []):
                    for index in range(self._value(count, scope)):
                        self._assign(target, index, scope)
                        self._block(inner, scope)
                case ast.While(test, inner, []):
                    while self._holds(test, scope):
                        self._block(inner, scope)
                case ast.With([ast.withitem(context, target)], inner):
                    manager = self._value(context, scope)
                    entered = self.method(manager, "__enter__", [], {})
                    if target:
                        self._assign(target, entered, scope)
                    self._block(inner, scope)
                    self.method(manager, "__exit__", [None] * 3, {})
                case ast.Pass() | ast.AnnAssign():
                    pass
                case _:
                    raise self._unknown(node)

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Attribute(owner, name):
                self._value(owner, scope).attributes[name] = value
            case ast.Tuple(targets):
                for each, part in zip(targets, self._parts(value, len(targets)), strict=True):
                    self._assign(each, part, scope)
            case _:
                raise self._unknown(target)

    def _parts(self, value: Any, count: int) -> Any:
        self._m.count(count)
        if isinstance(value, Tensor):  # An unsupported operation has any number of results.
            return [value] * count if self._m.read(value).data is None else []
        return list(value.attributes.values()) if isinstance(value, Instance) else value

    def _holds(self, test: ast.expr, scope: Scope) -> bool:
        return bool(scalars.call(self._m, "bool", [self._value(test, scope)], {}))

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        self._m.count()
        match node:
            case ast.Constant(value):
                return scalars.key(value)
            case ast.Name(name) if name in scope:
                return scope[name]
            case ast.Name(name):
                return self._constants if name == "CONSTANTS" else _LITERALS.get(name, _Name(name))
            case ast.UnaryOp(ast.USub(), operand):
                return scalars.call(self._m, "neg", [self._value(operand, scope)], {})
            case ast.Tuple(items) | ast.List(items):
                values = [self._value(item, scope) for item in items]
                return values if isinstance(node, ast.List) else tuple(values)
            case ast.Dict(keys, items):
                pairs = zip(filter(None, keys), items, strict=True)
                return {scalars.key(self._value(k, scope)): self._value(v, scope) for k, v in pairs}
            case ast.Attribute(owner, name) | ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                return self._attribute(self._value(owner, scope), name)
            case ast.Subscript(owner, index):
                whole, position = self._value(owner, scope), scalars.key(self._value(index, scope))
                unknown = isinstance(whole, Tensor) and self._m.read(whole).data is None
                return whole if unknown else self._parts(whole, 1)[position]
            case ast.IfExp(test, yes, no):
                return self._value(yes if self._holds(test, scope) else no, scope)
            case ast.BoolOp(op, tests):
                return (all if isinstance(op, ast.And) else any)(self._holds(test, scope) for test in tests)
            case ast.Call(ast.Name("annotate"), [ast.Name("int" | "float" | "number" as kind), inner]):
                return scalars.call(self._m, kind.replace("number", "item"), [self._value(inner, scope)], {})
            case ast.Call(ast.Name("annotate" | "unchecked_cast"), [_, inner]):
                return self._value(inner, scope)
            case ast.Call(ast.Name("uninitialized")):
                return None
            case ast.Call(ast.Name("isinstance"), [inner, kinds]):
                names = [getattr(kind, "id", "") for kind in getattr(kinds, "elts", [kinds])]
                if _TYPES.keys() >= set(names):
                    return type(self._value(inner, scope)) in [t for name in names for t in _TYPES[name]]
            case ast.Call():
                return self._call(node, scope)
        raise self._unknown(node)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Name):
            return _Name(f"{owner.text}.{name}"[:1000])
        if isinstance(owner, Instance) and name in owner.attributes:
            return owner.attributes[name]
        raise RunError(f"it reads the attribute {shown(name)}, which is missing or of an unsupported type")

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        callee = self._value(node.func.value if isinstance(node.func, ast.Attribute) else node.func, scope)
        args = [self._value(arg, scope) for arg in node.args]
        kwargs = {str(keyword.arg): self._value(keyword.value, scope) for keyword in node.keywords}
        if isinstance(callee, Instance):
            return self.method(callee, method, args, kwargs)
        if not isinstance(callee, _Name):
            raise self._unknown(node)
        if callee.text in _NAMESPACES or (callee.text in _BUILTINS and not method):
            return scalars.call(self._m, method or callee.text, args, kwargs)
        if method == "__new__":
            return Instance(callee.text)
        name = f"{callee.text}.{method}".rstrip(".")
        definition = self._code.find(name)
        if isinstance(definition, ast.FunctionDef):
            return self._function(definition, args, kwargs)
        if definition is None:
            raise RefusalError(f"{self._m.label(name)}: this operation is not supported")
        return Instance(name, dict(zip(self._code.members(name), args, strict=True)))  # a named tuple

    def _unknown(self, node: ast.stmt | ast.expr) -> RefusalError:
        where = f"line {node.lineno} of the code of {self._m.place or 'the module'}"
        return RefusalError(f"{shown(where)} has a form that is not supported ({type(node).__name__})")
