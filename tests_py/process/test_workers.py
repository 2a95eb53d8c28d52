"""The worker processes of multiprocessing, Gymnasium, Stable-Baselines3 and PyTorch."""

import multiprocessing

import numpy as np
from cases import POLICY
from forking import isolated
from numpy.testing import assert_equal
from support import normal

import hyperdrone as hd

INHERITED = []


def evaluate(model, x):
    return (model or INHERITED[0])(x), hd.Model(POLICY, 22, seed=1)(x)


def pools():
    model, x = hd.Model(POLICY, 22), normal(40, 30, 22)
    INHERITED.append(model)
    expected = evaluate(model, x)
    multiprocessing.set_forkserver_preload(["hyperdrone"])
    for method in ("fork", "spawn", "forkserver"):
        tasks = [(model, x), (None if method == "fork" else model, x)] * 2
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert_equal(pool.starmap_async(evaluate, tasks).get(120), [expected] * 4)


def test_pools_of_every_start_method():
    isolated(pools)


def libraries():
    import gymnasium as gym
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    encoder = hd.Model(hd.nn.GRU(8), 3)
    state, actions = encoder.initial_state(1), normal(3, 2, 1)

    def make():
        own, space = state.copy(), gym.spaces.Box(-1, 1, (8,))
        return gym.wrappers.TransformObservation(
            gym.make("Pendulum-v1"), lambda x: encoder.evaluate_step(x[None], own)[0], space
        )

    def roll_out(envs):
        if isinstance(envs, gym.vector.VectorEnv):
            envs.reset(seed=0)
        else:
            envs.seed(0)
            envs.reset()
        observations = [envs.step(action)[0] for action in actions]
        envs.close()
        return observations

    expected = roll_out(gym.vector.SyncVectorEnv([make] * 2))
    assert_equal(roll_out(gym.vector.AsyncVectorEnv([make] * 2, context="fork")), expected)
    assert_equal(roll_out(SubprocVecEnv([make] * 2, "fork")), roll_out(DummyVecEnv([make] * 2)))

    x = normal(6, 4, 1, 3)
    loader = torch.utils.data.DataLoader(
        x, None, num_workers=2, collate_fn=encoder, multiprocessing_context="fork", timeout=120
    )
    assert_equal(np.stack(list(loader)), np.stack([encoder(sequence) for sequence in x]))


def test_vector_environments_and_data_loaders_fork():
    isolated(libraries)
