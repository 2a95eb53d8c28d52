"""RLtools' agents in C++ on its own Pendulum, with every setting taken from a job."""

import math
import os
import subprocess
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..rl_workloads import Job
from ..scoring import Run, mean_return

LIBRARY = "RLtools"
SOURCE = Path(__file__).with_name("rltools_agent.cpp")
HEADERS = Path(__file__).parents[2] / ".tools/rltools-include"
FLAGS = (
    "-std=c++17",
    "-O3",
    "-ffast-math",
    "-march=native",
    "-DNDEBUG",
    "-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS",
)


def build(job: Job, program: Path) -> None:
    """Compile the job into a program, since RLtools' settings are constants."""
    settings: dict[str, Any] = job.settings | {"steps": job.steps, "envs": job.envs}
    hidden = settings.pop("hidden")
    (settings["width"],) = set(hidden)
    settings |= {"layers": len(hidden) + 1, "activation": settings["activation"].upper()}
    if job.algorithm == "PPO":
        settings["std"] = math.exp(settings["log_std"])
    macros = [
        f"-DJOB_{key}={int(value) if isinstance(value, bool) else value}" for key, value in settings.items()
    ]
    folder = import_module("scipy_openblas32").get_lib_dir()
    blas = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lscipy_openblas"]
    command = ["g++", *FLAGS, f"-DJOB_{job.algorithm}", *macros, f"-I{HEADERS}", str(SOURCE), *blas]
    subprocess.run([*command, "-o", program], check=True)


def run(program: Path, job: Job, seed: int, episodes: int, threads: int = 1) -> Run:
    with subprocess.Popen(
        [program, str(seed)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
        env=os.environ | {"OPENBLAS_NUM_THREADS": str(threads)},
    ) as process:
        questions, answers = process.stdin, process.stdout
        assert questions and answers
        if not (line := answers.readline()):
            raise RuntimeError(f"RLtools' {job.algorithm} ended with status {process.wait()}")
        seconds, _, blas_calls, *_ = line.split()
        if int(blas_calls) == 0:
            raise RuntimeError(f"RLtools' {job.algorithm} did not call BLAS, so its time would be unfair")

        def act(observation: NDArray[np.float32]) -> NDArray[np.float32]:
            print(*observation, file=questions)
            return np.array([answers.readline()], np.float32)

        return Run(float(seconds), mean_return(act, job.environment, episodes))
