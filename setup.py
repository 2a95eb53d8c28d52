"""Hands the extension over to bindings/build_extension.py. The metadata is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent / "bindings"))

import build_extension
import notices


class BuildWithGo(build_ext):
    def run(self) -> None:
        in_place = self.inplace or self.editable_mode
        build_extension.main(build_extension.SOURCES if in_place else Path(self.build_lib))


class WheelWithNotices(bdist_wheel):
    def egg2dist(self, egginfo_path: str, distinfo_path: str) -> None:
        super().egg2dist(egginfo_path, distinfo_path)
        # There is none when only the metadata is asked for.
        for extension in Path(distinfo_path).parent.glob("hyperdrone/_core/*.so"):
            notices.gather(extension.resolve(), Path(distinfo_path, "licenses", "bundled"))


setup(
    ext_modules=[Extension("hyperdrone._core._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithGo, "bdist_wheel": WheelWithNotices},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
