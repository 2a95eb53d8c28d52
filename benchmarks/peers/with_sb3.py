"""Stable-Baselines3's agents, with every setting taken from a job."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from ..rl_workloads import Job
from ..scoring import Policy, mean_return

LIBRARY = "Stable-Baselines3"
ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}


def configure(threads: int) -> None:
    """Put torch in its fastest form, for the whole process."""
    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(False)


def agent(job: Job, seed: int) -> PPO | SAC:
    settings = job.settings
    # Without the Monitor that Stable-Baselines3 would add, which only costs time here.
    env: VecEnv = DummyVecEnv([partial(gym.make, job.environment)] * job.envs)
    if settings["normalize"] or settings.get("scale_rewards"):
        env = VecNormalize(
            env,
            norm_obs=settings["normalize"],
            norm_reward=settings.get("scale_rewards", False),
            gamma=settings["gamma"],
        )
    networks = {
        "net_arch": list(settings["hidden"]),
        "activation_fn": ACTIVATIONS[settings["activation"]],
        # Fused is torch's fastest Adam.
        "optimizer_kwargs": {"fused": True},
    }
    common: dict[str, Any] = {
        "learning_rate": settings["lr"],
        "batch_size": settings["batch_size"],
        "gamma": settings["gamma"],
        "seed": seed,
        "device": "cpu",
    }
    if job.algorithm == "SAC":
        return SAC(
            "MlpPolicy",
            env,
            buffer_size=settings["buffer_size"],
            learning_starts=settings["warmup"],
            tau=settings["tau"],
            gradient_steps=settings["updates"] * job.envs,
            ent_coef=f"auto_{settings['alpha']}" if settings["learn_alpha"] else settings["alpha"],
            policy_kwargs=networks,
            **common,
        )
    # Its PPO sets this eps only when it gets no optimizer_kwargs.
    networks |= {"optimizer_kwargs": {"fused": True, "eps": 1e-5}, "log_std_init": settings["log_std"]}
    return PPO(
        "MlpPolicy",
        env,
        n_steps=settings["rollout"],
        n_epochs=settings["epochs"],
        gae_lambda=settings["gae_lambda"],
        clip_range=settings["clip"],
        ent_coef=settings["entropy"],
        max_grad_norm=settings["max_grad_norm"],
        policy_kwargs=networks,
        **common,
    )


def policy(trained: PPO | SAC) -> Policy:
    normalizer = trained.get_vec_normalize_env()

    def act(observation: NDArray[np.float32]) -> NDArray[np.float32]:
        seen = normalizer.normalize_obs(observation) if normalizer else observation
        return trained.predict(seen, deterministic=True)[0]

    return act


def returns_at(job: Job, seed: int, checkpoints: Iterable[int], episodes: int) -> list[float]:
    """Train once, and evaluate at each of those steps."""
    configure(1)  # more threads only slow networks of this size
    learner, due, returns = agent(job, seed), sorted(checkpoints), []

    # A callback, since `learn` stops only where a rollout ends.
    def check(*_: object) -> bool:
        if learner.num_timesteps >= due[0]:
            due.pop(0)
            returns.append(mean_return(policy(learner), job.environment, episodes))
        return bool(due)

    learner.learn(job.steps, check)
    return returns
