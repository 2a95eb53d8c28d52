"""Wraps the core's agent, and steps a Python environment whenever the core asks for it."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._bridge import control, core, create, native, request
from .._errors import ArgumentError, NotFiniteError, ShapeError
from .._model.model import Model, adopt_model
from ._ranks import Ranks
from ._watch import Watch

if TYPE_CHECKING:
    from ._environment import Environment

# Why AdvanceAgent returns.
_WANTS_STEP, _WANTS_RESET, _WANTS_SUM, _PAUSED, _ARRIVED = range(5)
# Evaluation uses the seeds from here on. Some environments take none beyond 2**31.
TRAINING_SEEDS = 2**30


class Learner:
    def __init__(
        self, function: Callable[..., Any], env: "Environment", ranks: Ranks, **fields: object
    ) -> None:
        # The core keeps the addresses of the host's buffers.
        self.env, self._ranks = env, ranks
        relay = env.host.relay() if env.handle is None else None
        self.handle = create(function, 0 if relay else env.handle, request(relay=relay, **fields))[0]
        self._seeded, self.watch = False, Watch(env.exposed)
        self._policy: tuple[tuple[int, int], Model] | None = None
        self._shared = np.empty(0)

    @property
    def steps(self) -> int:
        return int(control(core.AgentSteps, self.handle))

    @property
    def updates(self) -> int:
        return int(control(core.AgentUpdates, self.handle))

    def policy(self) -> Model:
        """Return the current policy, which is cached until the next step or update. Do not change it."""
        moment = self.steps, self.updates
        if self._policy is None or self._policy[0] != moment:
            self._policy = moment, adopt_model(create(core.AgentPolicy, self.handle)[0])
        return self._policy[1]

    def describe(self) -> Any:
        return json.loads(control(core.DescribeAgent, self.handle))

    def report(self) -> dict[str, float]:
        return dict(json.loads(control(core.AgentReport, self.handle)))

    def advance(self, until: int) -> bool:
        """Learn for about 50 ms at most, and say whether the steps are taken and their updates made.

        After an exception in the environment, the core begins new episodes by itself.
        """
        self.watch.stop()
        if self.watch.moved:
            control(core.RestartAgent, self.handle)
            # The other code may also have seeded the environment, perhaps the same way each time.
            self._seeded = self.watch.moved = False
        # Bypass gopy's wrapper and `control`, whose overhead is noticeable next to a small environment's
        # step.
        call, handle, step = native.core_AdvanceAgent, self.handle, self.env.host.step
        reason = _PAUSED
        try:
            reason = call(handle, until, False)
            while reason < _PAUSED:
                if reason == _WANTS_STEP:
                    step()
                elif reason == _WANTS_RESET:
                    self._reset()
                else:
                    self._share()
                reason = call(handle, until, True)
        except (ArgumentError, NotFiniteError, ShapeError) as error:
            # An error from another rank already names its environment, and the core's already name the step.
            if reason != _WANTS_SUM:
                when = "" if isinstance(error, NotFiniteError) else f", after step {self.steps}"
                error.args = (f"{self.env.name}{when}: {error}",)
            raise
        return bool(reason == _ARRIVED)

    def _reset(self) -> None:
        """Seed only once, so that an episode which ended in an error does not come again."""
        entropy = (self.describe()["options"]["seed"], self._ranks.rank, self.steps)
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0]) % TRAINING_SEEDS
        self.env.host.reset(None if self._seeded else seed)
        self._seeded = True

    def _share(self) -> None:
        while (count := self._exchange(core.ReadShared)) > self._shared.size:
            self._shared = np.empty(count)
        self._ranks.add_up(self._shared[:count], self.updates)
        self._exchange(core.WriteShared)

    def _exchange(self, function: Callable[..., Any]) -> int:
        return int(control(function, self.handle, self._shared.ctypes.data, self._shared.size))
