"""The manual's samples run. `make docs` checks its links.

A page's samples run in order, in one folder and one namespace. A `text` block is output of the sample
before it, a `c` block is saved as main.c, and a `toml` block as drone.toml.
"""

import dataclasses
import doctest
import os
import re
import sys
import sysconfig
from pathlib import Path

import manual
import numpy as np
import pytest
from cases import POLICY
from cuda_support import EMULATED, require_gpu
from exported import FLAGS
from flight_crazyflie import fly_controller
from support import ROOT, assert_close, normal, require, require_core, run, tool

import hyperdrone as hd

# What this file does not run, by page and a piece of the sample, and why.
ELSEWHERE = {
    ("README.md", "make demo"): "CI runs both targets",
    ("README.md", "hyperdrone train crazyflie"): "the tutorial runs these commands",
    ("docs/cuda.md", "go build -tags cuda"): "`make test-cuda` builds that way",
    ("docs/cuda.md", "hyperdrone-gpu/run.sh"): "`make test-cuda` unpacks and runs the bundle",
    ("docs/distributed.md", "comm."): "test_distributed.py runs these on two ranks",
    ("docs/distributed.md", "mpiexec -hosts"): "it needs several machines",
    ("docs/flight.md", "hyperdrone train crazyflie"): "flight/test_flight_training.py runs these commands",
    ("docs/go.md", ""): "tests_go/manual_test.go runs this page as a module",
    ("docs/reinforcement-learning.md", "comm="): "rl/test_rl_ranks.py trains that way on two ranks",
    ("docs/px4.md", "hyperdrone train x500"): "flight/test_px4_training.py runs these commands",
}

BOARD = """
#include <stdio.h>
#include "main.c"
void set_motors(const float *action) { for (int i = 0; i < 4; i++) printf("%.9g ", action[i]); }
void enter_failsafe(void) { puts("failsafe"); }
int main(void)
{
    float observation[POLICY_INPUT_SIZE] = {1};
    if (!arm()) return 1;
    control(observation);
    observation[0] = 1e38f * 1e38f;
    control(observation);
    return 0;
}
"""


def is_at(sample, place):
    return sample.page == place[0] and place[1] in sample.code


def samples_to_run(page):
    return [s for s in manual.samples(page) if not any(is_at(s, place) for place in ELSEWHERE)]


def follow(page, capsys):
    """Do as a reader would, and return the namespace."""
    names, output = manual.imports(), ""
    for sample in samples_to_run(page):
        match sample.language:
            case "python":
                sample.execute(names)
                output = capsys.readouterr().out
            case "sh":
                output = run(tool("bash"), "-ec", sample.code)
            case "c":
                Path("main.c").write_text(sample.code)
                run(tool("cc"), *FLAGS, "-Ifirmware/src", "-fsyntax-only", "main.c")
            case "toml":
                Path("drone.toml").write_text(sample.code)
                hd.flight.Airframe.load("drone.toml")
            case "text":
                assert sample.code in output, f"{page}:{sample.line}"
            case _:
                pytest.fail(f"{page}:{sample.line}: nothing runs this block; see ELSEWHERE")
    return names


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


def give_policy():
    hd.Model(POLICY, (22,)).save("policy.safetensors")


def give_flight_policy():
    model = hd.Model(POLICY, (22,))
    model.metadata = hd.Metadata(notes={"airframe": "base = 'crazyflie'"})
    model.save("policy.safetensors")


def give_agent():
    import sb3_agents
    from stable_baselines3 import PPO

    env = sb3_agents.normalized_env(sb3_agents.VECTOR)
    sb3_agents.make(PPO, env=env).save("ppo.zip")
    env.save("vecnormalize.pkl")


def give_checkpoint():
    hd.export_rltools(hd.Model(POLICY, (22,)), "policy.tar")


def give_logs():
    for name in ("log10", "log15", "log16"):
        log = ROOT.parent / "shared" / "data" / "flight-logs" / name
        require(log.is_file(), f"../shared/data/flight-logs/{name}")
        Path(name).symlink_to(log)


# What a page takes the reader to have.
GIVEN = {
    "README.md": [give_agent],
    "docs/command-line.md": [lambda: require_core("xtensa"), give_policy, give_agent],
    "docs/files.md": [give_policy],
    "docs/identify.md": [give_logs],
    "docs/importing.md": [give_agent],
    "docs/int16.md": [give_policy],
    "docs/px4.md": [give_checkpoint],
    "docs/rltools.md": [give_checkpoint],
    "docs/vehicles.md": [give_flight_policy],
}
OWN_TESTS = ("docs/cuda.md", "docs/firmware.md", "docs/tutorial.md")
PLAIN = [p for p in manual.PAGES if samples_to_run(p) and p not in OWN_TESTS]


@pytest.mark.parametrize("page", PLAIN)
def test_a_pages_samples_run(page, capsys):
    for give in GIVEN.get(page, ()):
        give()
    follow(page, capsys)


def test_the_firmware_pages_controller_drives_the_motors_and_fails_safe(capsys):
    give_policy()
    model = follow("docs/firmware.md", capsys)["model"]
    Path("board.c").write_text(BOARD)
    run("cc", "-Ifirmware/src", "board.c", "firmware/src/policy.c", "-lm", "-o", "board")
    *action, last = run("./board").split()
    assert_close(np.float32(action), model.evaluate_step(np.eye(1, 22), model.initial_state(1))[0], "float32")
    assert last == "failsafe"


def test_the_tutorial_leads_from_real_logs_to_a_controller_that_flies(capsys):
    give_logs()
    follow("docs/tutorial.md", capsys)
    # Not the fitted drone, but the firmware's own figures with the logged one's mass.
    drone = dataclasses.replace(hd.flight.Airframe.load("crazyflie"), mass=0.027)
    flown = fly_controller("controller", drone)
    print(flown)
    assert flown.policy_flew
    assert max(flown.hover_error, flown.moved_error) < 0.03
    assert flown.heading_error < 5


def test_the_cuda_pages_samples_run(capsys, monkeypatch):
    require_gpu()
    if EMULATED:
        from cuda_producers import STAND_INS, TorchTensor

        monkeypatch.setitem(sys.modules, "torch", STAND_INS["torch"])
        monkeypatch.setattr(
            STAND_INS["torch"], "randn", lambda *shape, device: TorchTensor(normal(*shape)), raising=False
        )
    names = follow("docs/cuda.md", capsys)
    assert isinstance(names["dy"], names["torch"].Tensor)


@pytest.mark.parametrize("place", ELSEWHERE, ids=" ".join)
def test_each_exception_is_still_needed(place):
    assert any(is_at(sample, place) for sample in manual.samples(place[0]))


def test_the_docstrings_examples_run():
    runner = doctest.DocTestRunner()
    package = Path(hd.__file__).parent
    written = sum(path.read_text().count(">>> ") for path in package.rglob("*.py"))
    for module in (hd, hd.nn, hd.optim, hd.losses, hd.selectors, hd.distributed):
        for test in doctest.DocTestFinder().find(module, globs=manual.imports()):
            runner.run(test)
    assert (runner.failures, runner.tries) == (0, written) and written > 0


@pytest.mark.parametrize("page", manual.PAGES)
def test_a_pages_make_targets_exist(page):
    code = [s.content for s in manual.spans(page) if s.type == "code_inline"]
    code += [sample.code for sample in manual.samples(page)]
    named = set(re.findall(r"^make ([\w-]+)", "\n".join(code), re.M))
    assert named <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))


def test_the_readme_lists_every_page():
    assert set(manual.PAGES) - set(manual.links("README.md")) == {"README.md"}
