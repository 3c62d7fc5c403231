"""A model behind Gymnasium's interface. Importing this imports Gymnasium."""

from typing import Any, cast

import numpy as np

from satcore._core.stream import Stream
from satcore._extras import needs_extra
from satcore._seeding import Role, private_stream
from satcore.mdp._models import TabularMDP

with needs_extra("gym"):
    from gymnasium import Env, Space
    from gymnasium.envs.registration import EnvSpec
    from gymnasium.error import ResetNeeded
    from gymnasium.spaces import Discrete


class ModelEnv(Env[int, int]):
    _masks = None  # for an environment that an earlier release pickled

    def __init__(self, model: TabularMDP, start: int, render_mode: str | None = None) -> None:
        if render_mode is not None:
            raise ValueError(
                f"a model cannot be drawn: render_mode must be None, not {render_mode!r}"
            )
        self.observation_space = cast("Space[int]", Discrete(model.n_states))
        self.action_space = cast("Space[int]", Discrete(model.n_actions))
        arguments = {"model": model, "start": start}
        self.spec = EnvSpec("satcore/Model-v0", f"{__name__}:ModelEnv", kwargs=arguments)
        self._world = model._world
        self._masks = None if model.allowed.all() else model.allowed.astype(np.int8)
        self._start = self._state = start
        self._stream: Stream | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._stream = private_stream(self.np_random, Role.ENVIRONMENT)
        self._state = self._start
        return self._state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._stream is None:
            raise ResetNeeded("call reset before step")
        reward, self._state = self._world.step(self._state, action, self._stream)
        return self._state, reward, False, False, self._info()

    def _info(self) -> dict[str, Any]:
        return {} if self._masks is None else {"action_mask": self._masks[self._state].copy()}
