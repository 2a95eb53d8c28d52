"""Take a Stable-Baselines3 policy to ESP32 firmware. The five lines of `to_firmware` are the whole job.

python examples/sb3_to_firmware.py [ZIP] [--vec-normalize FILE | --no-vec-normalize] [--out DIR]

Reading a zip needs neither SB3 nor torch. Without a zip, this first uses SB3 to train PPO on CartPole.
"""

import argparse
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import hyperdrone as hd


def to_firmware(agent: Path, vec_normalize: Path | Literal[False] | None, out: Path) -> None:
    policy = hd.load(agent, vec_normalize=vec_normalize)  # equals predict(deterministic=True)
    hd.export_esp32(policy, out, name="policy", target="esp32")
    policy.save(out / "policy.safetensors")  # with the normalisation inside
    check = shlex.join(["hyperdrone", "verify", str(out / "policy.safetensors"), str(out)])
    print(f"To compile the C and compare it with the policy: {check}")


def train(path: Path, steps: int) -> Path:
    """Stand in for your own training script."""
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)  # more threads would only slow such a small network down
    print(f"Training PPO on CartPole with Stable-Baselines3, into {path}")
    PPO("MlpPolicy", "CartPole-v1", n_steps=512, seed=0, device="cpu").learn(steps).save(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Take a Stable-Baselines3 policy to ESP32 firmware.")
    add = parser.add_argument
    add("zip", type=Path, nargs="?", metavar="ZIP", help="what an agent's `save` wrote")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--vec-normalize", type=Path, metavar="FILE", help="what `VecNormalize.save` wrote")
    either(
        "--no-vec-normalize",
        dest="vec_normalize",
        action="store_const",
        const=False,
        help="VecNormalize was not used",
    )
    add("--out", type=Path, default="build/sb3_to_firmware", metavar="DIR", help="default: %(default)s")
    add("--steps", type=int, default=8192, help="training steps, if no ZIP is given; default: %(default)s")
    args = parser.parse_args()
    if args.zip is None:
        if args.steps < 1:
            parser.error("--steps must be positive")
        if args.vec_normalize:
            parser.error("--vec-normalize needs the ZIP that was trained with it")
        if find_spec("stable_baselines3") is None:
            sys.exit("error: give a ZIP, or run `pip install stable-baselines3` to have one trained")
        args.out.mkdir(parents=True, exist_ok=True)
        args.zip = train(args.out / "ppo_cartpole.zip", args.steps)
    to_firmware(args.zip, args.vec_normalize, args.out)


if __name__ == "__main__":
    try:
        main()
    except (hd.Error, OSError) as error:
        sys.exit(f"error: {error}")
