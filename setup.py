"""Hands the extension over to bindings/build_extension.py. The metadata is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent / "bindings"))

import build_extension


class BuildWithGo(build_ext):
    def run(self) -> None:
        in_place = self.inplace or self.editable_mode
        build_extension.main(build_extension.SOURCES if in_place else Path(self.build_lib))


setup(
    ext_modules=[Extension("hyperdrone._core._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithGo},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
