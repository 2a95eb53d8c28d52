"""Runs scenes of a helper script on two real MPI ranks."""

import importlib.util
import os
import pickle
import subprocess
import sys
from pathlib import Path

from support import HELPERS, require, tool


def mpi_environment(folder):
    require(importlib.util.find_spec("mpi4py"), "mpi4py")
    tool("mpiexec.mpich")
    # Debian's MPICH lacks the name under which mpi4py's wheel loads it.
    for library in Path("/usr/lib").glob("*/libmpich.so.12"):
        (folder / "libmpi.so.12").symlink_to(library)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    return {"LD_LIBRARY_PATH": path, "MPI4PY_MPIABI": "mpich", "UCX_TLS": "self,sm", "MPIEXEC_TIMEOUT": "300"}


def launch(environment, folder, *scenes, second=(), script="distributed_ranks.py"):
    rank = [sys.executable, "-m", "mpi4py", HELPERS / script, folder, *scenes]
    command = ["mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-n", "1", *rank]
    command += [":", "-n", "1", *second, *rank]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | environment)


def read(folder, scene):
    return [pickle.loads((folder / f"{scene}.{rank}").read_bytes()) for rank in range(2)]
