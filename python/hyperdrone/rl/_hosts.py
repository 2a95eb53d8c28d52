"""Steps Gymnasium's environments in Python, into buffers that the core reads."""

import abc
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from .. import _arrays, _simulator  # noqa: F401 (it refuses an old Gymnasium)
from .._bridge.buffers import Buffer
from .._errors import ArgumentError, ShapeError
from ._spaces import Spaces, store

_Mode = gym.vector.AutoresetMode
_FLOAT32, _BOOL = np.dtype(np.float32), np.dtype(bool)


class EnvBatch(abc.ABC):
    """A batch of environments. Each buffer has a row for each of them.

    `reached` is the observation after a step, and `first` the first observation of a new episode.
    """

    resets_itself = False

    def __init__(self, n: int, spaces: Spaces) -> None:
        self.n, self.spaces = n, spaces
        self.actions = _arrays.empty((n, *spaces.action_shape), _FLOAT32)
        self.reached = _arrays.empty((n, spaces.width), _FLOAT32)
        self.first = _arrays.empty((n, spaces.width), _FLOAT32)
        self.rewards = _arrays.empty((n,), _FLOAT32)
        self.terminated, self.truncated = _arrays.empty((n,), _BOOL), _arrays.empty((n,), _BOOL)

    def relay(self) -> dict[str, object]:
        """Describe the spaces and the buffers to the core."""
        names = ("actions", "reached", "first", "rewards", "terminated", "truncated")
        spec = {"envs": self.n, "resets_itself": self.resets_itself, **self.spaces.spec()}
        return {"spec": spec, **{name: Buffer(getattr(self, name)) for name in names}}

    @abc.abstractmethod
    def reset(self, seed: int | None) -> None:
        """Begin all episodes, and fill `first`."""

    @abc.abstractmethod
    def step(self) -> None:
        """Take `actions`, and fill the other buffers; `first` only where an episode has ended."""


class EnvList(EnvBatch):
    """A list of single environments. SyncVectorEnv's overhead would exceed a small environment's step."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]]) -> None:
        observation, action = (getattr(envs[0], f"{kind}_space", None) for kind in ("observation", "action"))
        super().__init__(len(envs), Spaces(observation, action))
        if any(env.observation_space != observation or env.action_space != action for env in envs[1:]):
            raise ArgumentError("env: the function must give environments with the same spaces")
        part = self.spaces.parts[0]
        self._envs = envs
        # No array has the shape None, so a Dict always takes the general path.
        self._shape = None if part.path else part.shape
        self._lanes: list[tuple[Any, ...]] = [
            (i, *_bare_step(env), row.reshape(self._shape or -1), row.data)
            for i, (env, row) in enumerate(zip(envs, self.reached, strict=True))
        ]
        # A memoryview copies fastest, but takes only a float32 vector of its own length.
        self._by_view = self._shape is not None and len(self._shape) == 1
        self._ages = [0] * self.n
        # These take single numbers faster than numpy does.
        self._numbers: tuple[Any, ...] = (self.rewards.data, self.terminated.data, self.truncated.data)

    def reset(self, seed: int | None) -> None:
        for i in range(self.n):
            self._begin(i, None if seed is None else seed + i)

    def step(self) -> None:
        ages, (rewards, terminated, truncated) = self._ages, self._numbers
        actions = self.actions.astype(self.spaces.action_dtype)  # a copy, since an environment may keep it
        for i, step, limit, row, view in self._lanes:
            result = step(actions[i])
            try:
                seen, rewards[i], terminated[i], truncated[i], _ = result
                if self._by_view:
                    view[:] = seen
                elif seen.shape == self._shape:
                    row[...] = seen
                else:
                    self._store(i, result)
            except (AttributeError, NotImplementedError, TypeError, ValueError):
                self._store(i, result)
            ages[i] = age = ages[i] + 1
            if age >= limit:
                truncated[i] = True
            if terminated[i] or truncated[i]:
                self._begin(i, None)

    def _store(self, i: int, result: Any) -> None:
        """Store a result that the fast path could not, or raise an error that says what is wrong with it."""
        self._by_view = False
        seen, *numbers, _ = _unpacked("step", result, _STEP)
        self.spaces.write(self.reached[i], seen)
        buffers = (self.rewards, self.terminated, self.truncated)
        for name, buffer, value in zip(_STEP[1:4], buffers, numbers, strict=True):
            array = _arrays.numeric(name, value)
            if array.size != 1:
                raise ShapeError(f"{name} has shape {list(array.shape)}, but should be one number")
            buffer[i] = array.item()

    def _begin(self, i: int, seed: int | None) -> None:
        env, self._ages[i] = self._envs[i], 0
        result = env.reset() if seed is None else env.reset(seed=seed)
        self.spaces.write(self.first[i], _unpacked("reset", result, _RESET)[0])


class VectorBatch(EnvBatch):
    """A VectorEnv, in any autoreset mode."""

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env.num_envs, Spaces(env.single_observation_space, env.single_action_space))
        self._env, self._mode = env, _autoreset_mode(env)
        self.resets_itself = self._mode is _Mode.NEXT_STEP

    def reset(self, seed: int | None) -> None:
        self.spaces.write(self.first, _unpacked("reset", self._env.reset(seed=seed), _RESET)[0])

    def step(self) -> None:
        result = self._env.step(self.actions.astype(self.spaces.action_dtype))
        seen, rewards, terminated, truncated, info = _unpacked("step", result, _STEP)
        self.spaces.write(self.reached, seen)
        store("reward", self.rewards, rewards, (self.n,))
        store("terminated", self.terminated, terminated, (self.n,))
        store("truncated", self.truncated, truncated, (self.n,))
        if self.resets_itself or not (ended := self.terminated | self.truncated).any():
            return
        if self._mode is _Mode.DISABLED:
            begun = self._env.reset(options={"reset_mask": ended})
            self.spaces.write(self.first, _unpacked("reset", begun, _RESET)[0])
            return
        for i in np.flatnonzero(ended).tolist():
            self.first[i] = self.reached[i]
            self.spaces.write(self.reached[i], _final_observation(info, i))


_STEP = ("observation", "reward", "terminated", "truncated", "info")
_RESET = ("observation", "info")


def _bare_step(env: Any) -> tuple[Callable[[Any], Any], int]:
    """Return `step` from below the wrappers that gym.make adds, and their time limit.

    They take a tenth of a small environment's time, and EnvList does their work itself.
    """
    limit = sys.maxsize
    while type(env) in (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker):
        if type(env) is gym.wrappers.TimeLimit:
            limit = min(limit, env._max_episode_steps)
        env = env.env
    return env.step, limit


def _unpacked(method: str, result: object, names: tuple[str, ...]) -> Any:
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise ArgumentError(f"{method}() should return ({', '.join(names)}), but gave {result!r:.80}")
    return result


def _autoreset_mode(env: gym.vector.VectorEnv[Any, Any, Any]) -> gym.vector.AutoresetMode:
    mode, inner = env.metadata.get("autoreset_mode"), env.unwrapped
    # Some releases share one metadata dict among all VectorEnvs of a class, so the last one made wins there.
    if (
        isinstance(inner, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
        and env.metadata is inner.metadata
    ):
        mode = inner.autoreset_mode
    try:
        return _Mode(mode)
    except ValueError:
        raise ArgumentError(
            f'the VectorEnv\'s metadata["autoreset_mode"] is {mode!r}; set it to the '
            "gymnasium.vector.AutoresetMode that says when its episodes begin"
        ) from None


def _final_observation(info: Any, i: int) -> Any:
    try:
        return info[i]["final_obs"] if isinstance(info, list) else _row(info["final_obs"], i)
    except (KeyError, IndexError, TypeError):
        raise ArgumentError(
            'in the autoreset mode SAME_STEP, info["final_obs"] should hold each episode\'s last observation'
        ) from None


def _row(batch: Any, i: int) -> Any:
    return {key: _row(value, i) for key, value in batch.items()} if isinstance(batch, Mapping) else batch[i]
