"""Plays a policy on separate episodes with fixed seeds."""

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._arrays import Array
from .._bridge import control, core, request
from .._bridge.buffers import Buffer
from .._checks import integer
from .._errors import NotFiniteError
from .._model.model import Model
from ._learner import TRAINING_SEEDS

if TYPE_CHECKING:
    from ._environment import Environment

_MOST_EPISODES = 100_000
_STEPS_WITHOUT_A_LIMIT = 10_000


def count_episodes(name: str, value: int) -> int:
    return integer(name, value, 1, _MOST_EPISODES)


@dataclass(frozen=True)
class Evaluator:
    """Plays the same episodes for every policy."""

    env: "Environment"
    keys: tuple[str, ...]
    """The observation keys that are the policy's inputs."""
    episodes: int
    max_steps: int | None

    def play(self, policy: Model) -> tuple[Array, Array]:
        """Return each episode's return and length."""
        n, limit = self.env.host.n, self.max_steps or self.env.time_limit or _STEPS_WITHOUT_A_LIMIT
        returns, lengths = np.zeros(self.episodes), np.zeros(self.episodes, np.int64)
        play_round = self._round if self.env.handle is None else self._round_in_go
        for start in range(0, self.episodes, n):
            rows = slice(start, start + n)
            cut = play_round(policy, TRAINING_SEEDS + start, limit, returns[rows], lengths[rows])
            if cut and self.max_steps is None:
                warnings.warn(
                    f"{self.env.name}: evaluation cut an episode after {limit} steps; give the environment "
                    "a time limit, or pass max_steps to evaluate and eval_max_steps to learn",
                    stacklevel=1,
                )
        return returns, lengths

    def _round(self, policy: Model, seed: int, limit: int, returns: Array, lengths: Array) -> bool:
        """Play each environment's first episode, and say whether the limit cut one."""
        host, state = self.env.host, policy.initial_state(self.env.host.n)
        host.reset(seed)
        host.reached[:] = host.first
        columns = {part.name: part.columns for part in host.spaces.parts}
        # These are views, so they change when the buffers do.
        inputs = tuple(
            host.reached[:, columns[key]].reshape(host.n, *shape)
            for key, shape in zip(self.keys, policy.input_shapes, strict=True)
        )
        x, actions = (
            inputs if len(inputs) > 1 else inputs[0],
            host.actions.reshape(host.n, *policy.output_shape),
        )
        playing, sums = list(range(len(returns))), [0.0] * len(returns)
        for step in range(1, limit + 1):
            if not np.isfinite(host.reached).all():
                raise self._not_finite("observation", step - 1)
            actions[...] = policy.evaluate_step(x, state)
            host.step()
            rewards, ended = host.rewards.tolist(), (host.terminated | host.truncated).tolist()
            for i in playing:
                sums[i] += rewards[i]
                if not math.isfinite(sums[i]):
                    raise self._not_finite("reward", step)
            if any(ended):
                lengths[playing] = step
                if not (playing := [i for i in playing if not ended[i]]):
                    break
        lengths[playing] = limit
        returns[:] = sums
        return bool(playing)

    def _round_in_go(self, policy: Model, seed: int, limit: int, returns: Array, lengths: Array) -> bool:
        settings = request(seed=seed, limit=limit, returns=Buffer(returns), lengths=Buffer(lengths))
        return bool(control(core.PlayEpisodes, self.env.handle, policy._handle, settings))

    def _not_finite(self, what: str, step: int) -> NotFiniteError:
        return NotFiniteError(f"{self.env.name}: in evaluation, the {what} at step {step} is not finite")
