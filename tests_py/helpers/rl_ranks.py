"""One rank's side of test_rl_ranks.py."""

import pickle
import sys
import warnings
from pathlib import Path

from rl_envs import SMALL, Walk, learn

import hyperdrone as hd
from hyperdrone import rl


def agent(env=rl.Pendulum, **settings):
    return SMALL["ppo"](env, comm=world, num_envs=1, **settings)


def outcome(call):
    try:
        return call()
    except Exception as error:
        return type(error).__name__, str(error)


def training():
    results = {}
    for name, env in {"go": rl.Pendulum, "python": "Pendulum-v1"}.items():
        trained = learn(agent(env), 400, log=folder / name)
        results[name] = trained.policy, trained.history, learn(SMALL["ppo"](env, num_envs=1), 400).policy
    return results


def resumed():
    first = learn(agent(lr=rl.linear(0.01, 0, 400)), 130)
    first.save(folder / "agent.zip")
    second = rl.PPO.load(folder / "agent.zip", comm=world)
    return learn(first, 170).policy, learn(second, 170).policy


def mismatches():
    def nudge(agent):
        agent.set(lr=0.001 * (1 + rank))

    return {
        "gamma": outcome(lambda: agent(gamma=0.9 + rank / 100)),
        "on rank 1, gamma": outcome(lambda: agent(gamma=1 + rank)),
        "spaces": outcome(lambda: agent(Walk if rank else rl.Pendulum)),
        "steps": outcome(lambda: learn(agent(), 100 * (1 + rank))),
        "lr": outcome(lambda: learn(agent(), 100, callback=nudge)),
    }


def stopping():
    return learn(agent(), 500, callback=lambda agent: not (rank and agent.steps == 100)).steps


def not_finite():
    def change(env, result):
        return (result[0], float("nan"), *result[2:]) if rank and env.steps == 70 else result

    trained = agent(Walk(change=change))
    return outcome(lambda: learn(trained, 200)), learn(trained, 100).steps, trained.policy


if __name__ == "__main__":
    from mpi4py import MPI

    world, folder = MPI.COMM_WORLD, Path(sys.argv[1])
    rank = world.rank
    warnings.simplefilter("error")
    hd.set_num_threads(1)
    for scene in sys.argv[2:]:
        (folder / f"{scene}.{rank}").write_bytes(pickle.dumps(globals()[scene]()))
