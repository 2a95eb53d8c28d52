"""Finds the classes and functions in a TorchScript archive. Their text is parsed, and never compiled."""

import ast
import io
import tokenize
import warnings

from ..torch_file.checks import RefusalError, shown
from ..torch_file.zips import Zip

MAX_CODE_BYTES = 2 << 20
# Python's parser recurses in C on a long expression.
_MAX_TOKENS = 10_000


class Code:
    def __init__(self, archive: Zip, folder: str) -> None:
        self._archive, self._folder = archive, folder
        self._files: dict[str, dict[str, ast.ClassDef | ast.FunctionDef]] = {}
        self._members: dict[str, dict[str, ast.AST]] = {}
        self._size = 0

    def find(self, name: str) -> ast.ClassDef | ast.FunctionDef | None:
        """Take a name such as `__torch__.torch.nn.functional.elu`."""
        module, _, leaf = name.rpartition(".")
        path = f"{self._folder}/code/{module.replace('.', '/')}.py"
        if path not in self._files and path in self._archive.members:
            body = self._parse(path).body
            self._files[path] = {n.name: n for n in body if isinstance(n, ast.ClassDef | ast.FunctionDef)}
        return self._files.get(path, {}).get(leaf)

    def members(self, cls: str) -> dict[str, ast.AST]:
        """Return a class's methods, its fields' declarations and the values that it assigns, in order."""
        if cls not in self._members:
            if not isinstance(definition := self.find(cls), ast.ClassDef):
                raise RefusalError(f"it lacks the code of the class {shown(cls)}")
            found = self._members[cls] = {}
            for node in definition.body:
                match node:
                    case ast.FunctionDef(name) | ast.AnnAssign(ast.Name(name)):
                        found[name] = node
                    case ast.Assign([ast.Name(name)], value):
                        found[name] = value
        return self._members[cls]

    def listed(self, cls: str, name: str) -> list[object]:
        """Return the names in a list such as `__parameters__`."""
        items = getattr(self.members(cls).get(name), "elts", ())
        return [item.value for item in items if isinstance(item, ast.Constant)]

    def _parse(self, path: str) -> ast.Module:
        self._size += self._archive.members[path].file_size
        if self._size > MAX_CODE_BYTES:
            raise RefusalError(f"its code is longer than the limit of {MAX_CODE_BYTES} bytes")
        try:
            text = self._archive.read(path).decode()
            _require_short_statements(text)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(text)
        except (SyntaxError, tokenize.TokenError, ValueError, MemoryError, RecursionError):
            raise RefusalError(
                f"{shown(path)} is damaged, nested too deeply, or in a syntax that Python lacks"
            ) from None


def _require_short_statements(text: str) -> None:
    count = 0
    for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
        count = 0 if token.type == tokenize.NEWLINE else count + 1
        if count > _MAX_TOKENS:
            raise ValueError
