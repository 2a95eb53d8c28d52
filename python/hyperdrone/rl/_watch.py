"""Notices that someone else has stepped or reset an agent's environments in Python."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any


class Watch:
    """An Env counts no steps, so its methods are shadowed. That lasts only while the agent rests."""

    def __init__(self, envs: Iterable[Any]) -> None:
        self._envs = tuple(envs)
        self.moved = False
        # An object's attributes, a name, its shadow, and the attribute that this hides.
        self._shadows: list[tuple[dict[str, Any], str, Callable[..., Any], Any]] = []

    def start(self) -> None:
        self.stop()
        for env in self._envs:
            for name, report in (("step", self._move), ("reset", self._move), ("__getstate__", self._copy)):
                own, shadow = vars(env), functools.partial(report, getattr(env, name))
                self._shadows.append((own, name, shadow, own.get(name)))
                own[name] = shadow

    def stop(self) -> None:
        for own, name, shadow, hidden in self._shadows:
            if own.get(name) is shadow:
                if hidden is None:
                    del own[name]
                else:
                    own[name] = hidden
        self._shadows = []

    def _move(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Someone may have kept a shadow, as a wrapper of the method does.
        if self._shadows:
            self.moved = True
            self.stop()
        return method(*args, **kwargs)

    def _copy(self, method: Callable[[], Any]) -> Any:
        """A copy or a pickle must not get the shadows, which lead to the original."""
        self.stop()
        try:
            return copy.copy(method())
        finally:
            self.start()
