"""Builds the package hyperdrone._core: gopy's bindings and the C shim in one abi3 extension.

setup.py calls this. To rebuild in place after a change to Go or C: python bindings/build_extension.py
"""

import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import patches
import toolchain
from toolchain import ROOT, BuildError, run

SOURCES = ROOT / "python"

_FACADE = "hyperdrone/bindings/internal/core"
_HOT = ROOT / "bindings" / "internal" / "hot"
_SHIM = ROOT / "bindings" / "shim"

# The underscores hide these folders from `go build ./...` and the linters.
_TOOLS = ROOT / "build" / "_tools"
_GENERATED = ROOT / "build" / "_bindings"

_EXTENSION = "_native.abi3.so"
_PYTHON_WRAPPERS = "core.py"


def main(site: Path) -> None:
    """Writes hyperdrone/_core under the folder `site`, or exits with the reason why it cannot."""
    try:
        toolchain.check()
        _build(site / "hyperdrone" / "_core")
    except BuildError as error:
        raise SystemExit(f"error: cannot build hyperdrone: {error}") from None


def _build(package: Path) -> None:
    import fcntl  # Here, so that on Windows the check's message appears first.

    _GENERATED.parent.mkdir(exist_ok=True)
    with _GENERATED.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Builds in one checkout share the generated folder.
        _generate()
        _add_c_sources()
        _compile()
        _install(package)


def _generate() -> None:
    # gopy carries on past compile errors, and would bury them under its own.
    run("go", "build", _FACADE)
    run("go", "build", "-o", f"{_TOOLS}/", "github.com/go-python/gopy", "golang.org/x/tools/cmd/goimports")
    shutil.rmtree(_GENERATED, ignore_errors=True)
    # Only gopy's generator is used: `gopy build` links libpython and compiles with -Ofast.
    options = (f"-vm={sys.executable}", f"-output={_GENERATED}", "-name=native", "-no-make", "-dynamic-link")
    run(_TOOLS / "gopy", "gen", *options, _FACADE, tools=_TOOLS)
    _declare_module()

    patches.apply(_GENERATED / "native.go", patches.GO_WRAPPERS)
    run(_TOOLS / "goimports", "-w", "native.go", cwd=_GENERATED)
    patches.apply(_GENERATED / "build.py", patches.C_GENERATOR)
    run(sys.executable, "build.py", cwd=_GENERATED)
    patches.apply(_GENERATED / "native.c", patches.C_WRAPPERS)
    patches.apply(_GENERATED / _PYTHON_WRAPPERS, patches.PYTHON_WRAPPERS)


def _declare_module() -> None:
    # Only a package whose import path lies under bindings/ may import bindings/internal.
    (_GENERATED / "go.mod").write_text("module hyperdrone/bindings/native\n\ngo 1.26\n", encoding="utf-8")
    run("go", "work", "init", ".", "../..", cwd=_GENERATED)


def _add_c_sources() -> None:
    # Go's cache sees only the files in the package's own folder, hence the copy of the hot calls' headers
    # and the file that names the versions of the others.
    for source in (*_SHIM.glob("*.[ch]"), *_HOT.glob("*.h")):
        _check_c_source(source)
        shutil.copyfile(source, _GENERATED / source.name)
    versions = f"// Python {sys.hexversion:#x}, numpy {metadata.version('numpy')}\n"
    (_GENERATED / "header_versions.h").write_text(versions, encoding="utf-8")

    # Links, because #cgo lines reject many characters that a path may hold.
    include = _GENERATED / "include"
    include.mkdir()
    (include / "python").symlink_to(toolchain.python_headers())
    (include / "numpy").symlink_to(toolchain.numpy_headers())
    (include / "hot").symlink_to(_HOT)


def _check_c_source(source: Path) -> None:
    if (_GENERATED / source.name).exists():
        raise BuildError(f"rename {source}: the generated package already has a {source.name}")
    # The headers of 3.12 and 3.13 define these without taking a reference, which 3.11 needs.
    if macro := re.search(r"\bPy_RETURN_[A-Z]+(?=[;(])", source.read_text(encoding="utf-8")):
        raise BuildError(f"{source} uses {macro[0]}, which is unsafe under abi3: use `return Py_NewRef(...)`")


def _compile() -> None:
    # Exporting only the init function keeps our Go runtime apart from any other in the process.
    if sys.platform == "darwin":
        linker = "-Wl,-exported_symbol,_PyInit__native"
    else:
        script = _GENERATED / "exports.map"
        script.write_text("{ global: PyInit__native; local: *; };\n", encoding="utf-8")
        wraps = "--wrap=x_cgo_thread_start,--wrap=pthread_attr_init,--wrap=free"  # For shim/threads.c.
        linker = f"-Wl,--version-script={script},{wraps}"
    # -w drops DWARF. The flag is unquoted twice: by go, then its linker.
    flags = f"-ldflags=-w -extldflags '\"{linker}\"'"
    tags, variables = toolchain.TAGS, {}
    if sys.platform == "linux":
        tags, variables = f"{tags},cuda", toolchain.cuda_variables()
    options = ("-buildmode=c-shared", f"-tags={tags}", flags)
    run("go", "build", *options, "-o", _EXTENSION, ".", cwd=_GENERATED, variables=variables)


def _install(package: Path) -> None:
    package.mkdir(parents=True, exist_ok=True)
    for name in ("__init__.py", _PYTHON_WRAPPERS, _EXTENSION):
        # Overwriting the extension in place would crash every process that has it loaded.
        staged = package / f"{name}.new"
        shutil.copy(_GENERATED / name, staged)
        staged.replace(package / name)


if __name__ == "__main__":
    main(SOURCES)
