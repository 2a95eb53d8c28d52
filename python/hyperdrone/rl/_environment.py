"""Turns what a user gives as an environment into a batch that the core can learn from."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym

from .._checks import integer
from .._errors import ArgumentError
from ._hosts import EnvBatch, EnvList, VectorBatch
from ._pendulum import Pendulum

MOST_COPIES = 4096


@dataclass(frozen=True, eq=False)
class Environment:
    name: str
    members: tuple[Any, ...]
    """The Gymnasium objects that make it up."""
    host: EnvBatch
    handle: Any = None
    """Set for an environment that runs in Go, which the core steps itself."""
    another: "Callable[[int], Environment] | None" = None
    """Creates a separate environment, given the number of episodes to evaluate."""
    recipe: dict[str, str] | None = None
    """What a saved agent stores in order to create the environment again."""

    def check_separate(self, other: "Environment") -> None:
        """Refuse an environment in which this one's policy cannot be evaluated."""
        if _instances(self.members).keys() & _instances(other.members).keys():
            raise ArgumentError(
                "evaluation needs another instance of the environment than the one that trains; "
                "pass a new one, or turn it off with eval_every=0"
            )
        ours, theirs = (
            ({p.name: p.shape for p in s.parts}, s.action) for s in (self.host.spaces, other.host.spaces)
        )
        if ours != theirs:
            raise ArgumentError(f"{other.name}, for evaluation, has other spaces than {self.name}")

    @property
    def exposed(self) -> list[Any]:
        """The unwrapped environments that other code could step.

        The core detects that itself for those in Go, and no other code has access to those made from an id.
        """
        return [] if self.handle is not None or self.recipe else list(_instances(self.members).values())

    @property
    def time_limit(self) -> int | None:
        return getattr(getattr(self.members[0], "spec", None), "max_episode_steps", None)


def resolve(env: object, num_envs: int | None, default: int) -> Environment:
    """Wrap the user's argument. An id or a function is used to create `num_envs` copies, or `default`."""
    count = default if num_envs is None else integer("num_envs", num_envs, 1, 2**31 - 1)
    if isinstance(env, str):
        made = _from_function(functools.partial(_make, env), count, num_envs)
        return replace(made, recipe={"id": made.members[0].spec.id})
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        return _from_instance(env, num_envs)
    if callable(env):
        return _from_function(env, count, num_envs)
    raise ArgumentError(
        "env: expected a Gymnasium id, Env or VectorEnv, or a function that makes one, "
        f"got {type(env).__module__}.{type(env).__qualname__}"
    )


def from_recipe(recipe: dict[str, str] | None, n: int) -> Environment | None:
    if recipe == {"class": "Pendulum"}:
        return _from_instance(Pendulum(n), None)
    # Only the registry is asked, since gym.make would import the module in "module:Name".
    if recipe and recipe.get("id") in gym.registry and ":" not in recipe["id"]:
        return resolve(recipe["id"], n, n)
    return None


def _make(name: str) -> gym.Env[Any, Any]:
    try:
        # EnvList checks the results itself.
        return gym.make(name, disable_env_checker=True)
    except gym.error.UnregisteredEnv as error:
        raise ArgumentError(f"env: {error}") from None


def _from_function(make: Callable[[], Any], count: int, num_envs: int | None) -> Environment:
    first = make()
    if isinstance(first, gym.vector.VectorEnv):
        made = _from_instance(first, num_envs)
    else:
        envs = [first, *(make() for _ in range(integer("num_envs", count, 1, MOST_COPIES) - 1))]
        if not all(isinstance(env, gym.Env) for env in envs):
            raise ArgumentError(
                f"env: the function should return a Gymnasium Env or VectorEnv, not {first!r:.80}"
            )
        if len(_instances(tuple(envs))) < count:
            raise ArgumentError("env: the function must make a new environment each time that it is called")
        _refuse_running_statistics(first)
        made = Environment(_name(first), tuple(envs), EnvList(envs))
    return replace(made, another=made.another or (lambda _: _from_function(make, 1, None)))


def _from_instance(env: Any, num_envs: int | None) -> Environment:
    single = isinstance(env, gym.Env)
    if num_envs not in (None, n := 1 if single else env.num_envs):
        raise ArgumentError(
            f"num_envs is {num_envs}, but {_name(env)} holds {n}; to have copies made, "
            "pass an id or a function that makes one Env"
        )
    _refuse_running_statistics(env)
    made = Environment(_name(env), (env,), EnvList([env]) if single else VectorBatch(env))
    # Only the class itself: a subclass or a wrapper may change what a step does.
    if "_another" not in vars(type(env)):
        return made
    return replace(
        made,
        handle=env._live(started=False),
        another=lambda episodes: _from_instance(env._another(episodes), None),
        recipe={"class": "Pendulum"} if isinstance(env, Pendulum) else None,
    )


def _instances(envs: tuple[Any, ...]) -> dict[int, Any]:
    inner = [env.unwrapped for env in envs]
    inner += [e.unwrapped for env in inner if isinstance(env, gym.vector.SyncVectorEnv) for e in env.envs]
    return {id(env): env for env in inner}


def _name(env: Any) -> str:
    inner = env.unwrapped
    if isinstance(inner, gym.vector.SyncVectorEnv):
        inner = inner.envs[0].unwrapped
    return getattr(inner.spec, "id", None) or type(inner).__name__


def _refuse_running_statistics(env: Any) -> None:
    """Refuse Gymnasium's NormalizeObservation wrappers, which both have the attribute obs_rms."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper) and not hasattr(env, "obs_rms"):
        env = env.env
    holds_others = isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if hasattr(env, "obs_rms") or (holds_others and any(env.call("has_wrapper_attr", "obs_rms"))):
        raise ArgumentError(
            "env: remove the wrapper NormalizeObservation, whose statistics the exported policy would lack. "
            "The agent normalises observations by itself, inside its policy"
        )
