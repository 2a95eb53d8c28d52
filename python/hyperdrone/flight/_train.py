"""Training a flight policy. The core does each iteration; this owns the loop."""

import json
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

from .._bridge import control, core, create, request
from .._bridge.optional import need
from .._checks import flag, real
from .._errors import ArgumentError, Error
from .._model.model import Model, adopt_model
from ..nn._layer import Layer, check_layers, to_json
from ._airframe import AirframeLike, Ranges, resolve
from ._evaluate import evaluate
from ._paths import PathLike, waypoints
from ._pilots import Policy, as_model
from ._report import Report
from ._scenario import Weights, count, scenario


class FlightTestError(Error, RuntimeError):
    """Training ended with a policy that fails the flight test. `policy` and `report` hold them."""

    policy: Model
    report: Report


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Where training stands after an iteration."""

    iteration: int
    iterations: int
    samples: int
    """The steps that all drones have flown so far."""
    cost: float
    error: float
    """The mean distance from the targets, in metres. Rough starts and steps count too."""
    lost: float
    """The share of drones that were lost."""


class Trainer:
    """Trains one iteration for each call of `step`, for those who want their own loop.

    The arguments are those of `train`. Unlike that, it does not test the policy: call `evaluate`.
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
        """Do one iteration, on all cores. Ctrl-C waits for its end."""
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
    """Train a policy for an airframe, and return it once it has passed the flight test.

    Args:
        airframe: an `Airframe`, the path of its file or a preset's name. "any" trains one policy for all.
        px4: train the network that PX4 has compiled in, so that `export_rltools` gives its policy.tar.
            Its output is not clamped, which PX4 does.
        network: layers from 22 inputs to 4 outputs. A scaling of the inputs and a last tanh are added.
        policy: a model or a file to go on from, in place of a new network. It is not changed.
        costs: weights to change, of position, velocity, rates, action_change, heading, tilt, sinking
            and straying.
        ranges: those of the airframe's ranges to change, as in `{"delay": (0, 0.05)}`.
        tasks: weights to change, of the targets hover, steps, curves and path, and the shares of flights
            that start with a takeoff, an upset or a dive.
        path: rows of t, x, y and z, or a CSV file of them, to train and test on as well.
        iterations: the steps of the optimizer. Before each, `drones` drones fly `window` steps.
        lr: the highest learning rate of the schedule.
        progress: show a progress bar on standard error.

    Raises:
        FlightTestError: the policy fails the test. The error has the `policy` and the `report`.
        KeyboardInterrupt: on Ctrl-C. Its attribute `policy` is the policy so far.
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
        interrupt.add_note("This exception's `policy` is the policy so far. Go on with train(policy=...).")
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
        f"the policy fails the flight test in {failed}. Check the airframe's numbers, go on from this policy "
        "with more iterations, or try another seed"
    )


def _step_with_bar(trainer: Trainer) -> None:
    tqdm: Any = need("tqdm", "to show progress").tqdm
    now = trainer.step()
    # A log file keeps every update.
    interval = 0.1 if sys.stderr.isatty() else 5
    with tqdm(desc="Training", total=now.iterations, initial=now.iteration, mininterval=interval) as bar:
        while not trainer.done:
            now = trainer.step()
            bar.set_postfix_str(f"error {now.error:.3f} m", refresh=False)
            bar.update()
