"""Stable-Baselines3's SAC, with every setting taken from our example."""

from importlib import import_module

import torch
from stable_baselines3 import SAC

LIBRARY = "Stable-Baselines3"

# No import statement, because mypy already knows this file as a script and refuses a second name for it.
example = import_module("examples.pendulum_sac")


def configure(threads: int) -> None:
    """Put torch in its fastest form, for the whole process."""
    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(False)


def agent(steps: int, seed: int) -> SAC:
    return SAC(
        "MlpPolicy",
        "Pendulum-v1",
        learning_rate=example.LEARNING_RATE,
        buffer_size=steps,
        learning_starts=example.RANDOM_STEPS,
        batch_size=example.BATCH,
        tau=1 - example.POLYAK,
        gamma=example.DISCOUNT,
        train_freq=1,
        gradient_steps=1,
        target_update_interval=1,
        ent_coef=f"auto_{example.INITIAL_ALPHA}",
        target_entropy=example.TARGET_ENTROPY,
        # Fused is torch's fastest Adam.
        policy_kwargs={"net_arch": list(example.HIDDEN), "optimizer_kwargs": {"fused": True}},
        seed=seed,
        device="cpu",
    )


def mean_return(trained: SAC) -> float:
    """Evaluate on the example's episodes."""
    return float(example.evaluate(lambda x: trained.predict(x, deterministic=True)[0] / example.MAX_TORQUE))
