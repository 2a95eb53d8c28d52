"""Trains a flight policy. The core runs each iteration, and the loop is here."""

import json
import sys
from dataclasses import dataclass
from typing import NoReturn

from .._bridge import control, core, create, request
from .._checks import flag, real
from .._errors import ArgumentError, Error
from .._model.model import Model, adopt_model
from .._progress import progress_bar
from ..nn._layer import Layer, check_layers, to_json
from ._airframe import AirframeLike, Ranges, resolve
from ._evaluate import evaluate
from ._paths import PathLike, waypoints
from ._pilots import Policy, as_model
from ._report import Report
from ._scenario import Weights, count, scenario


class FlightTestError(Error, RuntimeError):
    """Training finished, but the policy failed the flight test.

    Attributes:
        policy: the trained policy.
        report: the results of its flight test.
    """

    policy: Model
    report: Report


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The state of training after an iteration, as `Trainer.step` returns it.

    Attributes:
        iteration: the number of iterations done.
        iterations: the number of iterations in the whole training.
        samples: the time steps flown so far, summed over all drones.
        cost: the cost that training minimises, in this iteration.
        error: the mean distance from the targets, in metres, including difficult starts and target jumps.
        lost: the fraction of drones that were lost.
    """

    iteration: int
    iterations: int
    samples: int
    cost: float
    error: float
    lost: float


class Trainer:
    """Trains a flight policy one iteration at a time, for use in your own loop.

    The arguments are those of `train`. Unlike `train`, it does not test the policy: call `evaluate` for that.
    """

    def __init__(
        self,
        airframe: AirframeLike,
        *,
        seed: int = 0,
        px4: bool = False,
        network: Layer | None = None,
        policy: Policy | None = None,
        costs: Weights | None = None,
        ranges: Ranges | None = None,
        tasks: Weights | None = None,
        path: PathLike | None = None,
        iterations: int | None = None,
        drones: int | None = None,
        window: int | None = None,
        lr: float | None = None,
    ) -> None:
        self._airframe = resolve(airframe, ranges)
        self._path = None if path is None else waypoints(path).copy()
        self._seed = seed
        if network is not None:
            check_layers("network", (network,))
        settings = request(
            px4=flag("px4", px4),
            network=None if network is None else to_json(network),
            options={
                "iterations": count("iterations", iterations),
                "drones": count("drones", drones),
                "window": count("window", window),
                "lr": 0 if lr is None else real("lr", lr, positive=True),
            },
            **scenario(self._airframe, seed, self._path, tasks, costs),
        )
        start = None if policy is None else as_model(policy, "gradient")
        self._handle = create(core.NewFlightTrainer, 0 if start is None else start._handle, settings)[0]

    def step(self) -> Progress:
        """Run one iteration on all cores, and return the progress. Ctrl-C waits until it has finished."""
        return Progress(**json.loads(control(core.StepFlightTrainer, self._handle)))

    @property
    def done(self) -> bool:
        """Whether all iterations have been done."""
        return bool(control(core.FlightTrainerDone, self._handle))

    @property
    def policy(self) -> Model:
        """A copy of the policy as it is now, with its metadata."""
        return adopt_model(create(core.FlightTrainerPolicy, self._handle)[0])

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a Trainer cannot be copied or pickled; start another with policy=trainer.policy")


def train(
    airframe: AirframeLike,
    *,
    seed: int = 0,
    px4: bool = False,
    network: Layer | None = None,
    policy: Policy | None = None,
    costs: Weights | None = None,
    ranges: Ranges | None = None,
    tasks: Weights | None = None,
    path: PathLike | None = None,
    iterations: int | None = None,
    drones: int | None = None,
    window: int | None = None,
    lr: float | None = None,
    progress: bool = True,
) -> Model:
    """Train a flight policy for an airframe, and run it through the flight test.

    Args:
        airframe: an `Airframe`, the path of its file or a preset's name. The preset "any" trains one policy
            for all common quadrotors.
        seed: the random seed for the training and the test.
        px4: train the fixed network that PX4 runs, so that `hyperdrone.export_rltools` can write its
            policy.tar. Its output is not clamped, since PX4 does that.
        network: your own layers from 22 inputs to 4 outputs. An input scaling and a final tanh are added.
        policy: a model or a file to continue training, instead of a new network. The original is not changed.
        costs: new weights for terms of the cost, by name: position, velocity, rates, action_change,
            heading, tilt, sinking and straying.
        ranges: new ranges for randomised quantities of the airframe, such as `{"delay": (0, 0.05)}`.
        tasks: new weights for the kinds of target (hover, steps, curves and path), and new fractions of
            flights with a special start (takeoff, upset and dive).
        path: a trajectory to train and test on as well: rows of t, x, y and z, or a CSV file of them.
        iterations: the number of optimizer steps.
        drones: the number of drones simulated in each iteration.
        window: the time steps that they fly in each iteration.
        lr: the peak learning rate of the schedule.
        progress: show a progress bar on standard error.

    Returns:
        The policy, which has passed the flight test.

    Raises:
        FlightTestError: the policy failed the test. The exception holds the `policy` and the `report`.
        KeyboardInterrupt: on Ctrl-C. The exception's `policy` attribute is the policy so far.
    """
    trainer = Trainer(
        airframe,
        seed=seed,
        px4=px4,
        network=network,
        policy=policy,
        costs=costs,
        ranges=ranges,
        tasks=tasks,
        path=path,
        iterations=iterations,
        drones=drones,
        window=window,
        lr=lr,
    )
    try:
        trained, report = finish(trainer, flag("progress", progress))
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["policy"] = trainer.policy
        interrupt.add_note("This exception's `policy` is the policy so far. Continue with train(policy=...).")
        raise
    if not report.passed:
        error = FlightTestError(f"{verdict(report)}. This error has the `policy` and the `report`:\n{report}")
        error.policy, error.report = trained, report
        raise error
    return trained


def finish(trainer: Trainer, progress: bool) -> tuple[Model, Report]:
    """Do the iterations that are left, and then the flight test."""
    if progress and sys.stderr is not None:
        _step_with_bar(trainer)
    while not trainer.done:
        trainer.step()
    policy = trainer.policy
    return policy, evaluate(policy, trainer._airframe, seed=trainer._seed, path=trainer._path)


def verdict(report: Report) -> str:
    """Say which cases failed, and what to try."""
    failed = ", ".join(f'"{case.name}"' for case in report.cases if case.required and not case.passed)
    return (
        f"the policy fails the flight test in {failed}. Check the airframe's numbers, continue from "
        "this policy with more iterations, or try another seed"
    )


def _step_with_bar(trainer: Trainer) -> None:
    now = trainer.step()
    with progress_bar("Training", now.iteration, now.iterations) as bar:
        while not trainer.done:
            now = trainer.step()
            bar.set_postfix_str(f"error {now.error:.3f} m", refresh=False)
            bar.update()
