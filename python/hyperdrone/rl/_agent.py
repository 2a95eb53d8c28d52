"""The base class of the agents: the training loop around the core's agent, evaluation, logs and files."""

import functools
import math
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Never, NoReturn, Self, TypeAlias

import numpy as np

from .._arrays import Array
from .._bridge import Path, control, core, encode_path, request
from .._bridge.fork import new_lock
from .._bridge.imports import importing
from .._bridge.optional import need
from .._checks import flag, integer
from .._errors import ArgumentError, CallOrderError, FileError
from .._model.model import Model
from .._pictures import check_picture, save_figure
from .._progress import progress_bar
from . import _plot, _run, _settings
from ._evaluation import Evaluator, count_episodes
from ._learner import Learner
from ._logs import Log, Row
from ._ranks import Ranks
from ._settings import SCHEDULED, Schedule, refuse_unknown, value_at

if TYPE_CHECKING:
    import gymnasium as gym
    from mpi4py.MPI import Intracomm

    from ._environment import Environment

EnvLike: TypeAlias = "str | gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any] | Callable[[], Any]"

# An iteration of SAC or TD3 has at least this many steps in total, and this many in each environment.
_ITERATION, _ITERATION_EACH = 1000, 20
_MOST_STEPS = 2**53
_MOST_EVALUATED_AT_ONCE = 1024


class Agent:
    """The base class of `PPO`, `SAC` and `TD3`.

    All three accept the arguments below. One that is left at None gets its default, which `settings` shows.

    - `env`: a Gymnasium id, an `Env`, a `VectorEnv`, or a function that creates one. If other code steps or
      resets it, the agent starts new episodes.
    - `num_envs`: how many environments to create from an id or a function. The default is 4 for PPO, and 1
      for the others.
    - `seed`: the random seed for the whole run, including the environments' episodes.
    - `hidden`, `activation`: the sizes of the hidden layers, and their activation.
    - `actor`, `critic`: your own layers to use instead of those. The agent adds the output layer.
    - `actor_keys`, `critic_keys`: the keys of a `Dict` observation that each network receives.
    - `normalize`: standardise the observations with running statistics, which become part of the policy.
    - `lr`: the learning rate, or a schedule, which is a function of the steps so far such as `linear`.
    - `gamma`: the discount factor.
    - `batch_size`: the number of transitions in one gradient update.
    """

    _algorithm: ClassVar[str]
    _default_num_envs: ClassVar[int] = 1
    # The default ratio of training steps to evaluation steps, so that evaluation takes a few percent of the
    # time.
    _evaluation_ratio: ClassVar[int] = 5

    def _create(self, env: EnvLike, arguments: dict[str, Any]) -> None:
        ranks = Ranks(arguments.get("comm"))
        with ranks.together():
            given = {
                name: value for name, value in arguments.items() if name not in ("self", "env", "_unknown")
            }
            refuse_unknown(type(self).__name__, arguments["_unknown"], given)
            num_envs, _ = given.pop("num_envs"), given.pop("comm", None)
            options = _settings.for_core(given)
            if ranks.size > 1:
                options |= {"rank": ranks.rank, "ranks": ranks.size}
            made = _environments().resolve(env, num_envs, self._default_num_envs)
            run = _run.new_run(self._algorithm)
            run.schedules = {name: given[name] for name in SCHEDULED if callable(given.get(name))}
            self._adopt(
                Learner(core.NewAgent, made, ranks, algorithm=self._algorithm, options=options), ranks, run
            )
            run.name = ranks.agree("a new agent", self._shared_settings(), run.name)[0]

    def _adopt(self, learner: Learner, ranks: Ranks, run: _run.Run) -> None:
        self._learner, self._ranks, self._run, env = learner, ranks, run, learner.env
        run.recipe = env.recipe
        self._lock, self._learning = new_lock(), False
        options, n = learner.describe()["options"], env.host.n
        self._iteration: int = n * options.get("rollout", max(math.ceil(_ITERATION / n), _ITERATION_EACH))
        self._actor_keys = tuple(options["actor_keys"] or (part.name for part in env.host.spaces.parts))
        self._copies_given: dict[str, tuple[Model, Model]] = {}
        self._eval_env: Environment | None = None
        self._make_eval_env = env.another and functools.lru_cache(2)(env.another)
        self._best_on: tuple[Evaluator, float] | None = (
            None  # the best policy's episodes, and its mean return
        )

    @property
    def policy(self) -> Model:
        """A copy of the current actor, which maps raw observations to the deterministic action.

        It has one input for each of the actor's keys. A `Discrete` action is one whole number.
        """
        return self._cached_copy("policy", self._learner.policy())

    @property
    def best_policy(self) -> Model:
        """A copy of the policy with the highest mean return among those that `learn` has evaluated."""
        if self._run.best is None:
            advice = "" if self._eval_env or self._make_eval_env else f": {_NO_EVAL_ENV.format('eval_env')}"
            raise CallOrderError(f"there is no best policy until learn() has evaluated one{advice}")
        return self._cached_copy("best", self._run.best)

    @property
    def steps(self) -> int:
        """The number of steps taken so far, summed over all environments."""
        return self._learner.steps

    @property
    def updates(self) -> int:
        """The number of gradient updates so far."""
        return self._learner.updates

    @property
    def history(self) -> list[dict[str, float]]:
        """The training statistics, with a row for each iteration, evaluation and end of `learn`.

        Each row holds the means since the previous row.
        """
        return [dict(row) for row in self._run.history]

    @property
    def settings(self) -> dict[str, Any]:
        """All settings by name, with the defaults filled in and schedules at their current values."""
        return {
            "num_envs": self._learner.env.host.n,
            **_settings.from_core(self._learner.describe()["options"]),
        }

    def set(self, **settings: Schedule) -> None:
        """Change settings between or during calls of `learn`.

        Args:
            **settings: a number or a schedule for `lr`, for PPO's `clip` and `entropy`, or for TD3's `noise`.
        """
        with self._exclusive("set"):
            present = self.settings
            changeable = [name for name in SCHEDULED if name in present]
            for name in settings.keys() & present.keys() - set(changeable):
                raise ArgumentError(
                    f"{name} is fixed once the agent is made; {', '.join(changeable)} can change"
                )
            refuse_unknown(type(self).__name__, settings, changeable)
            for name, schedule in settings.items():
                self._apply(name, schedule)
                self._run.schedules.pop(name, None)
                if callable(schedule):
                    self._run.schedules[name] = schedule

    def learn(
        self,
        steps: int,
        *,
        progress: bool = True,
        callback: Callable[[Self], object] | None = None,
        eval_every: int | None = None,
        eval_env: "EnvLike | None" = None,
        eval_episodes: int = 5,
        eval_max_steps: int | None = None,
        log: Path | None = None,
        tensorboard: bool = False,
        **_unknown: Never,
    ) -> Self:
        """Train for a number of further steps.

        Two calls train exactly as one call with the sum of their steps, if the first is a multiple of the
        number of environments. After Ctrl-C or an error, you can call it again to continue.

        Args:
            steps: the environment steps to take, rounded up to a multiple of the number of environments.
            progress: show a progress bar on standard error.
            callback: a function that is called with the agent after each iteration. If it returns False,
                training stops.
            eval_every: the steps between evaluations, or 0 for none. By default evaluation takes a few
                percent of the time, and is skipped if the agent has no separate environment for it.
            eval_env: a separate environment for evaluation, which the agent keeps for later calls. It is
                not needed if the agent was made from an id, a function, `Pendulum` or `Quadrotors`.
            eval_episodes: the number of episodes in each evaluation.
            eval_max_steps: like `max_steps` of `evaluate`.
            log: a folder, in which this run gets a subfolder with progress.csv.
            tensorboard: also write TensorBoard logs there. This needs the package tensorboardX.

        Returns:
            The agent itself.
        """
        known = [name for name in locals() if name not in ("self", "_unknown")]
        with self._exclusive("learn"), ExitStack() as stack:
            if self._learning:
                raise CallOrderError("learn() cannot be called from its own callback")
            stack.callback(setattr, self, "_learning", False)
            stack.callback(self._learner.watch.start)
            self._learning = True
            with self._ranks.together():
                refuse_unknown("learn", _unknown, known)
                steps = integer("steps", _as_int(steps), 0, _MOST_STEPS)
                if callback is not None and not callable(callback):
                    raise ArgumentError(f"callback: expected a function of the agent, got {callback!r:.80}")
                if flag("tensorboard", tensorboard) and log is None:
                    raise ArgumentError("tensorboard: give the folder too, as log=")
                every = (
                    None if eval_every is None else integer("eval_every", _as_int(eval_every), 0, _MOST_STEPS)
                )
                evaluator = self._prepare_evaluation(every, eval_env, eval_episodes, eval_max_steps)
                shown = flag("progress", progress) and sys.stderr is not None and self._ranks.rank == 0
                logs = None
                if log is not None and self._ranks.rank == 0:
                    logs = stack.enter_context(closing(Log(log, self._run.name, tensorboard)))
                # After an error, some ranks are behind.
                facts = {"steps": steps, "iterations": self._run.finished // self._iteration}
                target = max(self._ranks.agree("learn", facts, self.steps)) + steps
                bar = None
                if shown:
                    bar = progress_bar("Learning", self.steps, target, unit="step", miniters=1)
                    stack.enter_context(bar)
                self._train(target, callback, evaluator, every, logs, bar)
                self._ranks.agree("the end of learn", {})
        if steps and not self.updates:
            name = "rollout" if self._algorithm == "ppo" else "warmup"
            warnings.warn(
                f"the policy is still untrained: {self.steps} steps are too few for an update with "
                f"{name}={self.settings[name]} and num_envs={self.settings['num_envs']}",
                stacklevel=2,
            )
        return self

    def evaluate(
        self, episodes: int = 10, *, env: "EnvLike | None" = None, max_steps: int | None = None
    ) -> Array:
        """Run the current policy for some episodes, which have the same seeds at every call.

        Args:
            episodes: the number of episodes.
            env: the environment to use. The default is the `eval_env` given to `learn`, or else a new copy
                of the training environment.
            max_steps: the longest episode. The default is the environment's registered time limit, or else
                10,000.

        Returns:
            The return of each episode.
        """
        with self._exclusive("evaluate"):
            evaluator = self._evaluator("", env, count_episodes("episodes", episodes), max_steps)
            return evaluator.play(self._learner.policy())[0]

    def plot(self, path: Path | None = None) -> Any:
        """Plot the training history. This needs matplotlib.

        Args:
            path: a .png, .svg or .pdf file to save the plot to.

        Returns:
            The matplotlib figure.
        """
        if path is not None:
            check_picture(path)
        if not self._run.history:
            raise CallOrderError("there is no history to draw before learn()")
        figure = _plot.draw(self.history, f"{type(self).__name__} on {self._learner.env.name}")
        if path is not None:
            save_figure(figure, path)
        return figure

    def save(self, path: Path) -> None:
        """Save everything that `load` needs to resume training, including the replay buffer.

        `hyperdrone.load` reads just the policy from the same file.

        Args:
            path: the file to write. If saving fails, an existing file is unchanged. MPI ranks other than 0
                append ".rank1", ".rank2" and so on.
        """
        with self._exclusive("save"):
            where = encode_path(_for_rank(path, self._ranks.rank))
            control(core.SaveAgent, self._learner.handle, request(path=where, extras=self._run.members()))

    @classmethod
    def load(
        cls,
        path: Path,
        env: "EnvLike | None" = None,
        *,
        comm: "Intracomm | None" = None,
        **schedules: Schedule,
    ) -> Self:
        """Load a saved agent, to resume training.

        With `Pendulum` and `Quadrotors`, training continues bit for bit as if it had not stopped. Other
        environments start new episodes.

        Args:
            path: a file that `save` wrote.
            env: an environment like the original one. It is not needed for a registered id or `Pendulum`.
            comm: an MPI communicator with as many ranks as saved the run.
            **schedules: as for `set`. A schedule that was a plain function must be given again.

        Returns:
            The agent.
        """
        ranks = Ranks(comm)
        with ranks.together():
            own = _for_rank(path, ranks.rank)
            saved = _run.read(own)
            kind = next(
                (k for k in (cls, *cls.__subclasses__()) if getattr(k, "_algorithm", "") == saved.algorithm),
                None,
            )
            if kind is None:
                raise FileError(
                    f"cannot load {saved.name} as {cls.__name__}: it holds {saved.algorithm.upper():.20}"
                )
            if (saved.rank, saved.ranks) != (ranks.rank, ranks.size):
                raise FileError(
                    f"cannot load {saved.name} on rank {ranks.rank} of {ranks.size}: rank {saved.rank} of "
                    f"{saved.ranks} saved it. Pass the same comm=, or read only the policy with hd.load"
                )
            run = saved.run or _run.new_run(saved.algorithm)
            for name, schedule in run.schedules.items():
                if schedule is None and name not in schedules:
                    raise ArgumentError(
                        f"{saved.name}: {name} followed a function, which a file cannot hold; "
                        f"pass {name}= to load, with that function or a number"
                    )
            if env is not None:
                made = _environments().resolve(env, None, saved.envs)
            elif (made := _environments().from_recipe(run.recipe, saved.envs)) is None:
                raise ArgumentError(
                    f"{saved.name}: pass env= to load, which can make only rl.Pendulum and registered ids"
                )
            agent = object.__new__(kind)
            agent._adopt(Learner(core.LoadAgent, made, ranks, path=encode_path(own)), ranks, run)
            if saved.run is None or run.finished > agent.steps:
                run.finished = agent.steps
            agent.set(**schedules)
            ranks.agree(
                "load",
                {"run": run.name, "iterations": run.finished // agent._iteration, **agent._shared_settings()},
            )
        return agent

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._learner.env.name}, after {self.steps:,} steps>"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("an agent cannot be copied or pickled; use save and load, or take its policy")

    @contextmanager
    def _exclusive(self, call: str) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise CallOrderError(
                f"another thread is using the agent; call {call} after it, or from learn's callback"
            )
        try:
            yield
        finally:
            self._lock.release()

    def _cached_copy(self, name: str, original: Model) -> Model:
        """Return the same copy while it is up to date, since a recurrent state works with only one model."""
        source, copy = self._copies_given.get(name, (None, original))
        if source is not original or copy.abs_diff(original) != 0:
            copy = original.to()
            self._copies_given[name] = original, copy
        return copy

    def _shared_settings(self) -> dict[str, object]:
        """What all ranks must have in common."""
        if self._ranks.size == 1:
            return {}
        return {**self.settings, "spaces": self._learner.describe()["spec"], "updates": self.updates}

    def _apply(self, name: str, schedule: Schedule) -> None:
        """Apply a schedule's value at the start of this iteration, even if `learn` stopped in the middle."""
        start = self._run.finished // self._iteration * self._iteration
        control(core.SetAgent, self._learner.handle, name, value_at(name, schedule, start))

    def _train(
        self,
        target: int,
        callback: Callable[[Self], object] | None,
        evaluator: Evaluator | None,
        every: int | None,
        logs: Log | None,
        bar: Any,
    ) -> None:
        run, learner = self._run, self._learner
        zero = time.perf_counter() - run.seconds
        going = True
        while going:
            for name, schedule in run.schedules.items():
                assert schedule is not None
                self._apply(name, schedule)
            end = _next_multiple(run.finished, self._iteration)
            stop = min(end, target, _next_multiple(learner.steps, every) if every else target)
            while not learner.advance(stop):
                if bar is not None:
                    bar.update(learner.steps - bar.n)
            steps = learner.steps
            going = steps < target
            run.seconds = time.perf_counter() - zero
            self._record(steps, evaluator, every, last=not going)
            if logs is not None:
                logs.write(run.history)
            if bar is not None:
                _show(bar, steps, run.history)
            if steps >= end:
                run.finished = steps
                if callback is not None:
                    learner.watch.start()
                verdict = None if callback is None else callback(self)
                stops = isinstance(verdict, bool | np.bool_) and not verdict
                going &= not any(self._ranks.agree("the end of an iteration", self._shared_settings(), stops))

    def _record(self, steps: int, evaluator: Evaluator | None, every: int | None, last: bool) -> None:
        history, updates = self._run.history, self.updates
        if steps == (history[-1]["steps"] if history else 0):
            return
        row: Row = {"steps": steps, "updates": updates, "seconds": round(self._run.seconds, 6)}
        history.append(row)
        row |= self._learner.report()
        row["lr"] = self._learner.describe()["options"]["lr"]
        if evaluator is None:
            return
        before = next((r for r in reversed(history) if "eval_return" in r), {"steps": 0, "eval_length": 0})
        if every:
            due = last or steps // every > before["steps"] // every
        else:
            cost = before["eval_length"] * evaluator.episodes
            due = updates > 0 and steps - before["steps"] >= cost * (1 if last else self._evaluation_ratio)
        if due:
            row |= self._evaluate_and_keep_best(evaluator)

    def _evaluate_and_keep_best(self, evaluator: Evaluator) -> Row:
        """Evaluate the policy, and keep it if it is the best."""
        run, policy = self._run, self._learner.policy()
        returns, lengths = evaluator.play(policy)
        mean = float(returns.mean())
        if run.best is not None and (self._best_on is None or self._best_on[0] != evaluator):
            # The best policy was scored on other episodes, so score it again on these.
            self._best_on = evaluator, float(evaluator.play(run.best)[0].mean())
        if self._best_on is None or mean > self._best_on[1]:
            run.best, self._best_on = policy, (evaluator, mean)
        return {"eval_return": mean, "eval_length": float(lengths.mean())}

    def _prepare_evaluation(
        self, every: int | None, env: "EnvLike | None", episodes: int, max_steps: int | None
    ) -> Evaluator | None:
        episodes = count_episodes("eval_episodes", episodes)
        if env is None and (every == 0 or (every is None and not self._eval_env and not self._make_eval_env)):
            return None
        evaluator = self._evaluator("eval_", env, episodes, max_steps)
        if env is not None:
            self._eval_env = evaluator.env
        return None if every == 0 else evaluator

    def _evaluator(
        self, prefix: str, env: "EnvLike | None", episodes: int, max_steps: int | None
    ) -> Evaluator:
        training = self._learner.env
        if max_steps is not None:
            max_steps = integer(f"{prefix}max_steps", _as_int(max_steps), 1, 2**31 - 1)
        if env is not None:
            separate = _environments().resolve(env, None, 1)
        elif self._eval_env is not None:
            separate = self._eval_env
        elif self._make_eval_env is not None:
            separate = self._make_eval_env(
                1 if training.handle is None else min(episodes, _MOST_EVALUATED_AT_ONCE)
            )
        else:
            raise ArgumentError(_NO_EVAL_ENV.format(f"{prefix}env"))
        training.check_separate(separate)
        return Evaluator(separate, self._actor_keys, episodes, max_steps)


_NO_EVAL_ENV = (
    "evaluation needs a second environment, and the agent cannot copy an Env or a VectorEnv; "
    "pass one as {}=, or make the agent from an id or a function"
)


def _environments() -> ModuleType:
    need("gymnasium", "for an agent's environment")
    with importing():
        from . import _environment
    return _environment


def _as_int(steps: object) -> object:
    """Accept a whole float, since steps are often written as 1e6."""
    return int(steps) if isinstance(steps, float) and steps.is_integer() else steps


def _next_multiple(steps: int, size: int) -> int:
    return (steps // size + 1) * size


def _for_rank(path: Path, rank: int) -> Path:
    encode_path(path)
    return f"{os.fsdecode(path)}.rank{rank}" if rank else path


def _show(bar: Any, steps: int, history: list[Row]) -> None:
    if history and "return" in history[-1]:
        bar.set_postfix_str(f"return {history[-1]['return']:.4g}", refresh=False)
    bar.total = max(bar.total, steps)
    bar.update(steps - bar.n)
