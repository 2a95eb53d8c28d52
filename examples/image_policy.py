"""Train a policy on a camera image and a vector, and export it as ESP32 firmware.

python examples/image_policy.py [--out DIR] [--seed N] [--steps N]

Each image shows four markers of different colours, and the vector names one colour. The policy
steers to that marker: it gives the marker's offset from the image's centre. Neither input is enough alone.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import hyperdrone as hd
from hyperdrone import nn

Array = NDArray[np.floating]

SIZE = 24  # the image's height and width
MARKER = 3  # a marker's height and width
COLOURS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]], np.float32)
CHANNELS = 8
BATCH = 32
LEARNING_RATE = 5e-3


class Scenes(NamedTuple):
    image: Array  # [count, SIZE, SIZE, 3], between 0 and 1
    colour: Array  # [count, 4], one-hot
    markers: Array  # [count, 4, 2], every marker's offset in pixels: down, right
    target: Array  # [count, 2], the named marker's


def generate(rng: np.random.Generator, count: int) -> Scenes:
    """Scatter markers of varying brightness over noise. One may hide another."""
    image = 0.3 * rng.random((count, SIZE, SIZE, 3), np.float32)
    corners = rng.integers(SIZE - MARKER + 1, size=(count, len(COLOURS), 2))
    scene = np.arange(count)
    shades = COLOURS * rng.uniform(0.6, 1, (count, len(COLOURS), 1))
    for cell in np.ndindex(MARKER, MARKER):
        image[scene[:, None], corners[..., 0] + cell[0], corners[..., 1] + cell[1]] = shades
    markers = corners - (SIZE - MARKER) / 2
    named = rng.integers(len(COLOURS), size=count)
    return Scenes(image, np.eye(len(COLOURS), dtype=np.float32)[named], markers, markers[scene, named])


def build(seed: int) -> hd.Model:
    features = nn.Sequential(
        nn.Conv2d(CHANNELS, 3, stride=2, padding=1, activation="relu"), nn.ResNetBlock(CHANNELS)
    )
    # The colour becomes a filter, which lights up where the features show that marker.
    kernels = nn.Sequential(nn.Dense(CHANNELS * 3 * 3), nn.Unflatten((1, CHANNELS, 3, 3)))
    layers = nn.Sequential(
        nn.Parallel(features, kernels, head=nn.DynamicConv2d(3, padding=1), separate=True),
        nn.Flatten(),
        nn.Softmax(),  # a weight for each place
        nn.Dense(2),  # the weighted mean of the places
        nn.ScaleShift(scale=SIZE / 2),  # to pixels
    )
    model = hd.Model(layers, [(SIZE, SIZE, 3), (len(COLOURS),)], seed=seed)
    # Start that Dense from the places' coordinates. From random weights, some seeds never learn.
    places = np.indices((SIZE // 2, SIZE // 2)).reshape(2, -1)
    model.parameters["3.weights"][:] = (places - places.mean()) / (SIZE / 4)
    # The header then says where each input starts in the C's one array.
    model.metadata = hd.Metadata(
        inputs=[hd.Signal("image", SIZE * SIZE * 3), hd.Signal("colour", len(COLOURS))],
        outputs=[hd.Signal("down", unit="pixels"), hd.Signal("right", unit="pixels")],
    )
    return model


def train(model: hd.Model, rng: np.random.Generator, steps: int) -> None:
    optimizer = hd.optim.Adam(model, lr=LEARNING_RATE)
    for step in range(steps):
        scenes = generate(rng, BATCH)
        model.zero_gradient()
        loss, gradient = hd.losses.huber(model.forward((scenes.image, scenes.colour)), scenes.target)
        model.backward(gradient)
        optimizer.lr = LEARNING_RATE * (1 - step / steps)
        optimizer.step()
        if step % 100 == 0 or step == steps - 1:
            print(f"Step {step:4}: loss {loss:.2f}")


def score(model: hd.Model, scenes: Scenes) -> None:
    """Compare the policy with the guesses of least squared error that use only one input."""
    guesses = {
        "the policy": model.evaluate((scenes.image, scenes.colour)),
        "the markers' mean, without the colour": scenes.markers.mean(axis=1),
        "the centre, without the image": np.zeros(2),
    }
    print(f"Mean distance from the named marker in {len(scenes.target):,} new scenes:")
    for name, guess in guesses.items():
        print(f"{np.linalg.norm(guess - scenes.target, axis=1).mean():6.2f} pixels  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Train a policy on a camera image and a vector, and export it as ESP32 firmware.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument(
        "--out", type=Path, default="build/image_policy", metavar="DIR", help="the output folder"
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed")
    parser.add_argument("--steps", type=int, default=400, help=f"updates, each on {BATCH} new scenes")
    args = parser.parse_args()
    if args.steps < 1 or args.seed < 0:
        parser.error("--steps must be positive, and --seed must not be negative")
    args.out.mkdir(parents=True, exist_ok=True)

    model, rng = build(args.seed), np.random.default_rng(args.seed)
    train(model, rng, args.steps)
    score(model, generate(rng, 1000))
    model.save(args.out / "policy.safetensors")
    hd.export_esp32(model, args.out, name="policy", target="esp32")  # refuses what does not fit


if __name__ == "__main__":
    try:
        main()
    except (hd.Error, OSError) as error:
        sys.exit(f"error: {error}")
