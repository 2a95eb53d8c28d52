"""What the algorithms share: the loop around the core's agent, with evaluation, logs and files."""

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

# An iteration of SAC or TD3 has at least so many steps, and so many of each environment.
_ITERATION, _ITERATION_EACH = 1000, 20
_MOST_STEPS = 2**53
_MOST_EVALUATED_AT_ONCE = 1024


class Agent:
    """The base of `PPO`, `SAC` and `TD3`. A setting left at None takes its default, which `settings` shows.

    Args:
        env: a Gymnasium id, an Env, a VectorEnv, or a function that makes one. If anything else steps or
            resets it, the agent begins new episodes.
        num_envs: the copies to make of an id or a function: by default 4 for PPO, and 1 for the others.
        seed: decides the run, the environments' episodes included.
        hidden: the sizes of the hidden layers, which use `activation`.
        actor: this and `critic` are layers to use instead. The agent adds the last one.
        actor_keys: these and `critic_keys` are the keys of a Dict observation that each network sees.
        normalize: standardise the observations with running statistics, which the policy then holds.
        lr: the learning rate, or a schedule: a function of the steps so far, such as `linear`.
        gamma: the discount.
        batch_size: the transitions in one gradient update.
    """

    _algorithm: ClassVar[str]
    _copies: ClassVar[int] = 1
    # The default steps of training for each step of evaluation, which then takes a few percent of the time.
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
            made = _environments().resolve(env, num_envs, self._copies)
            run = _run.new_run(self._algorithm)
            run.schedules = {name: given[name] for name in SCHEDULED if callable(given.get(name))}
            self._adopt(
                Learner(core.NewAgent, made, ranks, algorithm=self._algorithm, options=options), ranks, run
            )
            run.name = ranks.agree("a new agent", self._facts(), run.name)[0]

    def _adopt(self, learner: Learner, ranks: Ranks, run: _run.Run) -> None:
        self._learner, self._ranks, self._run, env = learner, ranks, run, learner.env
        run.recipe = env.recipe
        self._turn, self._learning = new_lock(), False
        options, n = learner.describe()["options"], env.host.n
        self._iteration: int = n * options.get("rollout", max(math.ceil(_ITERATION / n), _ITERATION_EACH))
        self._actor_keys = tuple(options["actor_keys"] or (part.name for part in env.host.spaces.parts))
        self._handed_out: dict[str, tuple[Model, Model]] = {}
        self._eval_env: Environment | None = None
        self._spare = env.another and functools.lru_cache(2)(env.another)
        self._best_on: tuple[Evaluator, float] | None = (
            None  # the best policy's episodes, and its mean return
        )

    @property
    def policy(self) -> Model:
        """A copy of the actor as it is now: raw observations in, the deterministic action out.

        It has one input for each of the actor's keys. A Discrete action is one whole number.
        """
        return self._hand_out("policy", self._learner.policy())

    @property
    def best_policy(self) -> Model:
        """A copy of the policy with the highest mean return among those that `learn` has evaluated."""
        if self._run.best is None:
            advice = "" if self._eval_env or self._spare else f": {_NO_SPARE.format('eval_env')}"
            raise CallOrderError(f"there is no best policy until learn() has evaluated one{advice}")
        return self._hand_out("best", self._run.best)

    @property
    def steps(self) -> int:
        """The steps that all copies of the environment have taken together."""
        return self._learner.steps

    @property
    def updates(self) -> int:
        """The gradient updates so far."""
        return self._learner.updates

    @property
    def history(self) -> list[dict[str, float]]:
        """A row for each iteration, evaluation and end of `learn`, with the means since the row before."""
        return [dict(row) for row in self._run.history]

    @property
    def settings(self) -> dict[str, Any]:
        """All settings by their keywords, with the defaults filled in and the schedules' present values."""
        return {
            "num_envs": self._learner.env.host.n,
            **_settings.from_core(self._learner.describe()["options"]),
        }

    def set(self, **settings: Schedule) -> None:
        """Give new numbers or schedules to `lr`, to PPO's `clip` and `entropy`, or to TD3's `noise`."""
        with self._alone("set"):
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
        """Take so many more steps, rounded up to the number of environments, and return the agent.

        Two calls train exactly as one with their sum does. After Ctrl-C or an error, the agent can go on.

        Args:
            progress: show a progress bar on standard error.
            callback: is called with the agent after each iteration, and stops the run by returning False.
            eval_every: the steps between evaluations, or 0 for none. By default they take a few percent of
                the time, and are left out if the agent has no separate environment.
            eval_env: that environment, which the agent keeps. It can make one itself from an id, a function,
                `Pendulum` or `Quadrotors`. `eval_episodes` and `eval_max_steps` are as for `evaluate`.
            log: a folder, in which the run gets one of its own with progress.csv.
            tensorboard: write TensorBoard's files there too. It needs tensorboardX.
        """
        known = [name for name in locals() if name not in ("self", "_unknown")]
        with self._alone("learn"), ExitStack() as stack:
            if self._learning:
                raise CallOrderError("learn() cannot be called from its own callback")
            stack.callback(setattr, self, "_learning", False)
            stack.callback(self._learner.watch.start)
            self._learning = True
            with self._ranks.together():
                refuse_unknown("learn", _unknown, known)
                steps = integer("steps", _whole(steps), 0, _MOST_STEPS)
                if callback is not None and not callable(callback):
                    raise ArgumentError(f"callback: expected a function of the agent, got {callback!r:.80}")
                if flag("tensorboard", tensorboard) and log is None:
                    raise ArgumentError("tensorboard: give the folder too, as log=")
                every = (
                    None if eval_every is None else integer("eval_every", _whole(eval_every), 0, _MOST_STEPS)
                )
                evaluator = self._prepare_evaluation(every, eval_env, eval_episodes, eval_max_steps)
                shown = flag("progress", progress) and sys.stderr is not None and self._ranks.rank == 0
                logs = None
                if log is not None and self._ranks.rank == 0:
                    logs = stack.enter_context(closing(Log(log, self._run.name, tensorboard)))
                # After an error, some ranks are behind.
                facts = {"steps": steps, "iterations": self._run.finished // self._iteration}
                target = max(self._ranks.agree("learn", facts, self.steps)) + steps
                bar = stack.enter_context(_bar(self.steps, target)) if shown else None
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
        """Return the policy's return in each of so many episodes, which are the same at every call.

        Args:
            env: where to play them. The default is `learn`'s `eval_env`, or else a copy of the agent's.
            max_steps: where to cut an episode. The default is the registered time limit, or else 10,000.
        """
        with self._alone("evaluate"):
            evaluator = self._evaluator("", env, count_episodes("episodes", episodes), max_steps)
            return evaluator.play(self._learner.policy())[0]

    def plot(self, path: Path | None = None) -> Any:
        """Draw the history, and return matplotlib's figure. With a path, save it as .png, .svg or .pdf."""
        if path is not None:
            check_picture(path)
        if not self._run.history:
            raise CallOrderError("there is no history to draw before learn()")
        figure = _plot.draw(self.history, f"{type(self).__name__} on {self._learner.env.name}")
        if path is not None:
            save_figure(figure, path)
        return figure

    def save(self, path: Path) -> None:
        """Write all that `load` needs to go on, replay buffer included. `hd.load` reads its policy.

        If that fails, a file already at the path stays whole. Further MPI ranks add ".rank1" and so on.
        """
        with self._alone("save"):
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
        """Resume a run. On `Pendulum` and `Quadrotors` it goes on bit for bit; other episodes begin anew.

        Args:
            env: an environment like the saved one. A registered id and `Pendulum` are made again without it.
            comm: the MPI ranks, as many as saved the run.
            schedules: as for `set`. A schedule that was a plain function must be given again.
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
                "load", {"run": run.name, "iterations": run.finished // agent._iteration, **agent._facts()}
            )
        return agent

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._learner.env.name}, after {self.steps:,} steps>"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("an agent cannot be copied or pickled; use save and load, or take its policy")

    @contextmanager
    def _alone(self, call: str) -> Iterator[None]:
        if not self._turn.acquire(blocking=False):
            raise CallOrderError(
                f"another thread is using the agent; call {call} after it, or from learn's callback"
            )
        try:
            yield
        finally:
            self._turn.release()

    def _hand_out(self, name: str, original: Model) -> Model:
        """Return the last copy again while it is right, as a recurrent state belongs to one model."""
        source, copy = self._handed_out.get(name, (None, original))
        if source is not original or copy.abs_diff(original) != 0:
            copy = original.to()
            self._handed_out[name] = original, copy
        return copy

    def _facts(self) -> dict[str, object]:
        """What all ranks must have in common."""
        if self._ranks.size == 1:
            return {}
        return {**self.settings, "spaces": self._learner.describe()["spec"], "updates": self.updates}

    def _apply(self, name: str, schedule: Schedule) -> None:
        """A schedule holds still during an iteration, wherever a call of learn ends."""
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
                going &= not any(self._ranks.agree("the end of an iteration", self._facts(), stops))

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
            row |= self._compete(evaluator)

    def _compete(self, evaluator: Evaluator) -> Row:
        """Evaluate the policy, and keep it if it is the best."""
        run, policy = self._run, self._learner.policy()
        returns, lengths = evaluator.play(policy)
        mean = float(returns.mean())
        if run.best is not None and (self._best_on is None or self._best_on[0] != evaluator):
            # Returns from other episodes do not compare.
            self._best_on = evaluator, float(evaluator.play(run.best)[0].mean())
        if self._best_on is None or mean > self._best_on[1]:
            run.best, self._best_on = policy, (evaluator, mean)
        return {"eval_return": mean, "eval_length": float(lengths.mean())}

    def _prepare_evaluation(
        self, every: int | None, env: "EnvLike | None", episodes: int, max_steps: int | None
    ) -> Evaluator | None:
        episodes = count_episodes("eval_episodes", episodes)
        if env is None and (every == 0 or (every is None and not self._eval_env and not self._spare)):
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
            max_steps = integer(f"{prefix}max_steps", _whole(max_steps), 1, 2**31 - 1)
        if env is not None:
            separate = _environments().resolve(env, None, 1)
        elif self._eval_env is not None:
            separate = self._eval_env
        elif self._spare is not None:
            separate = self._spare(1 if training.handle is None else min(episodes, _MOST_EVALUATED_AT_ONCE))
        else:
            raise ArgumentError(_NO_SPARE.format(f"{prefix}env"))
        training.check_separate(separate)
        return Evaluator(separate, self._actor_keys, episodes, max_steps)


_NO_SPARE = (
    "evaluation needs a second environment, and the agent cannot copy an Env or a VectorEnv; "
    "pass one as {}=, or make the agent from an id or a function"
)


def _environments() -> ModuleType:
    need("gymnasium", "for an agent's environment")
    with importing():
        from . import _environment
    return _environment


def _whole(steps: object) -> object:
    """Steps are often written as 1e6."""
    return int(steps) if isinstance(steps, float) and steps.is_integer() else steps


def _next_multiple(steps: int, size: int) -> int:
    return (steps // size + 1) * size


def _for_rank(path: Path, rank: int) -> Path:
    encode_path(path)
    return f"{os.fsdecode(path)}.rank{rank}" if rank else path


def _bar(steps: int, target: int) -> Any:
    # A log file keeps every update.
    interval = 0.1 if sys.stderr.isatty() else 5
    tqdm = need("tqdm", "to show progress").tqdm
    return tqdm(desc="Learning", total=target, initial=steps, unit="step", mininterval=interval, miniters=1)


def _show(bar: Any, steps: int, history: list[Row]) -> None:
    if history and "return" in history[-1]:
        bar.set_postfix_str(f"return {history[-1]['return']:.4g}", refresh=False)
    bar.total = max(bar.total, steps)
    bar.update(steps - bar.n)
