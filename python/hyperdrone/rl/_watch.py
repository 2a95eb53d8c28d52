"""Detects that other code has stepped or reset an agent's Python environments."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any


class Watch:
    """An Env has no step counter, so this wraps its `step` and `reset` while the agent is not using it."""

    def __init__(self, envs: Iterable[Any]) -> None:
        self._envs = tuple(envs)
        self.moved = False
        # An object's attributes, a name, its wrapper, and the attribute that the wrapper hides.
        self._wrappers: list[tuple[dict[str, Any], str, Callable[..., Any], Any]] = []

    def start(self) -> None:
        self.stop()
        for env in self._envs:
            for name, report in (("step", self._move), ("reset", self._move), ("__getstate__", self._copy)):
                own, wrapper = vars(env), functools.partial(report, getattr(env, name))
                self._wrappers.append((own, name, wrapper, own.get(name)))
                own[name] = wrapper

    def stop(self) -> None:
        for own, name, wrapper, hidden in self._wrappers:
            if own.get(name) is wrapper:
                if hidden is None:
                    del own[name]
                else:
                    own[name] = hidden
        self._wrappers = []

    def _move(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Other code may have kept a reference to the wrapper, and call it after `stop`.
        if self._wrappers:
            self.moved = True
            self.stop()
        return method(*args, **kwargs)

    def _copy(self, method: Callable[[], Any]) -> Any:
        """A copy or a pickle must not get the wrappers, which call the original environment."""
        self.stop()
        try:
            return copy.copy(method())
        finally:
            self.start()
