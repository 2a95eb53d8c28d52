"""flight.Quadrotors against Gymnasium's rules, and against known flights of the real RAPTOR policy."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from policies import RAPTOR, policy_path
from support import assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import flight

# The Crazyflie of RLtools' simulator.
L2F = flight.Airframe(
    mass=0.0306,
    inertia=(9.416556729e-6, 9.644051702e-6, 1.745951732e-5),
    rotors=0.028 * np.array([[1, -1], [-1, -1], [-1, 1], [1, 1]]),
    spin=(-1, 1, -1, 1),
    thrust=(0.00352526, 0.01437313, 0.09223048),
    torque=4.665e-3,
    lag=(0.0554545, 0.2493939),
)

# From an independent simulator: the position after a step, and the policy's output at it.
REFERENCE_FLIGHT = {
    1: (0.20000, -0.10000, 0.10000, 0.20300, -0.11520, -0.23697, 0.02402),
    10: (0.19970, -0.09981, 0.09551, -0.26505, -0.04837, 0.10562, -0.13485),
    100: (0.02751, 0.00024, -0.04701, 0.64621, 0.63352, 0.63483, 0.63874),
    500: (0.00865, -0.00102, -0.05200, 0.61225, 0.61225, 0.61225, 0.61225),
    1000: (0.00865, -0.00102, -0.05200, 0.61225, 0.61225, 0.61225, 0.61225),
}


def at_rest(airframe, *positions):
    return np.array([[*p, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, *[airframe.hover_command] * 4] for p in positions])


def test_raptor_repeats_the_reference_flight():
    policy = hd.load(policy_path(RAPTOR))
    envs, state = flight.Quadrotors(L2F, 1, extras=False, seconds=20), policy.initial_state(1)
    observation, _ = envs.reset(options={"state": at_rest(L2F, (0.2, -0.1, 0.1))})
    for step in range(1, 1001):
        action = policy.evaluate_step(observation, state)
        observation = envs.step(action)[0]
        if step in REFERENCE_FLIGHT:
            actual = [*envs.state[0, :3], *action[0]]
            np.testing.assert_allclose(actual, REFERENCE_FLIGHT[step], rtol=0, atol=1e-5)
    assert not envs.target.any()


class OneDrone(gym.Env):
    """Gymnasium's checker takes only single environments."""

    def __init__(self, envs):
        self.envs = envs
        self.observation_space, self.action_space = envs.single_observation_space, envs.single_action_space

    def reset(self, *, seed=None, options=None):
        observations, info = self.envs.reset(seed=seed, options=options)
        self._np_random, self._np_random_seed = self.envs.np_random, self.envs.np_random_seed
        return observations[0], info

    def step(self, action):
        observations, rewards, terminated, truncated, info = self.envs.step(action[None])
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("extras", [True, False])
def test_one_drone_passes_gymnasiums_checker(extras):
    check_env(OneDrone(flight.Quadrotors("crazyflie", 1, extras=extras)), skip_render_check=True)


@pytest.mark.parametrize("airframe", flight.presets())
def test_wild_actions_give_fresh_arrays_within_the_spaces(airframe):
    envs, ends = flight.Quadrotors(airframe, 37), 0
    assert isinstance(envs, gym.vector.VectorEnv) and envs.action_space.shape == (37, 4)
    earlier = [envs.reset(seed=0)[0]]
    for step in range(200):
        *arrays, info = envs.step(3 * normal(37, 4, seed=step // 20))
        observations, rewards, terminated, truncated = arrays
        assert observations in envs.observation_space and ((rewards >= 0) & (rewards <= 1)).all()
        assert terminated.dtype == truncated.dtype == bool and info == {}
        assert not any(np.shares_memory(new, old) for new in arrays for old in earlier)
        earlier, ends = arrays, ends + terminated.sum()
    assert ends > 0


def rollout(envs, seed):
    first = envs.reset(seed=seed)[0]
    return np.stack([first, *(envs.step(normal(envs.num_envs, 4, seed=k))[0] for k in range(60))])


def test_a_seed_decides_all_that_follows():
    a, b = flight.Quadrotors("any", 9), flight.Quadrotors("any", 9)
    assert (rollout(a, None) != rollout(b, None)).any()
    first = rollout(a, 5)
    assert_same(rollout(b, 5), first)
    following = rollout(a, None)
    assert_same(rollout(b, None), following)
    assert (following != first).any() and (rollout(a, 6) != first).any()


def test_the_step_after_an_end_restarts_that_drone_alone():
    envs = flight.Quadrotors(L2F, 2, extras=False, seconds=0.03)
    assert envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.NEXT_STEP
    states, actions = at_rest(L2F, (0, 0, 0), (0, 0, 0)), np.full((2, 4), 0.5)
    states[0, 3] = 1000
    envs.reset(seed=0, options={"state": states})
    assert [flags.tolist() for flags in envs.step(actions)[2:4]] == [[True, False], [False, False]]
    observations, rewards, terminated, truncated, _ = envs.step(actions)
    assert rewards[0] == 0 < rewards[1] and not (terminated | truncated).any()
    assert abs(envs.state[0, 3]) < 10 and observations[:, 18].tolist() == [0, 0.5]
    assert envs.step(actions)[3].tolist() == [False, True]


def test_a_mask_resets_only_its_drones():
    envs, mask = flight.Quadrotors("x500", 3), np.array([False, True, False])
    assert_refused(lambda: envs.reset(options={"reset_mask": mask}), hd.CallOrderError, ["reset()"])
    envs.reset(seed=0)
    before, state, options = envs.step(np.ones((3, 4)))[0], envs.state, {"reset_mask": mask}
    after = envs.reset(options=options)[0]
    assert_same(after[~mask], before[~mask])
    assert_same((envs.state != state).any(axis=1), mask)
    assert "reset_mask" in options  # which wrappers read afterwards


def test_gymnasiums_vector_wrappers_work():
    wrappers = gym.wrappers.vector
    envs = wrappers.RecordEpisodeStatistics(flight.Quadrotors(L2F, 4, extras=False, seconds=0.05))
    for wrapper in (wrappers.ClipAction, wrappers.NormalizeObservation, wrappers.NormalizeReward):
        envs = wrapper(envs)
    envs, lengths = wrappers.DictInfoToList(envs), []
    envs.reset(seed=0)
    for _ in range(11):
        observations, *_, infos = envs.step(np.full((4, 4), 0.6, np.float32))
        lengths += [info["episode"]["l"] for info in infos if info]
    assert lengths == [5] * 8 and np.isfinite(observations).all()
    envs.close()
    assert_refused(lambda: envs.unwrapped.reset(), hd.CallOrderError, ["closed"])


def test_a_refused_call_changes_nothing():
    envs = flight.Quadrotors("x500", 2)
    assert_refused(lambda: envs.step(np.zeros((2, 4))), hd.CallOrderError, ["reset()"])
    envs.reset(seed=0)
    state = envs.state
    for call, kind, words in [
        (lambda: envs.step(np.zeros(4)), hd.ShapeError, ["actions", "[2, 4]", "[4]"]),
        (lambda: envs.step(np.full((2, 4), np.nan)), hd.NotFiniteError, ["NaN"]),
        (lambda: envs.reset(seed=[1, 2]), hd.ArgumentError, ["seed", "integer"]),
        (lambda: envs.reset(options={"states": state}), hd.ArgumentError, ["states"]),
        (lambda: envs.reset(options={"state": state[:, :13]}), hd.ShapeError, ["[2, 17]"]),
        (lambda: envs.reset(options={"state": state * np.nan}), hd.ArgumentError, ["state"]),
        (lambda: envs.reset(options={"reset_mask": [0, 1]}), hd.ArgumentError, ["bool"]),
        (lambda: envs.reset(options={"reset_mask": [True]}), hd.ShapeError, ["[2]"]),
        (lambda: copy.deepcopy(envs), hd.ArgumentError, ["copied"]),
        (lambda: copy.copy(envs), hd.ArgumentError, ["copied"]),
        (lambda: pickle.dumps(envs), hd.ArgumentError, ["pickled"]),
    ]:
        assert_refused(call, kind, words)
        assert_same(envs.state, state)
    with pytest.raises(ValueError, match="read-only"):
        envs.state[0, 0] = 1


def test_too_many_drones_are_refused():
    with pytest.raises(hd.Error, match=r"2000000000|memory"):
        flight.Quadrotors("x500", 2_000_000_000)


def test_two_threads_take_turns():
    envs, alone = (flight.Quadrotors("any", 500) for _ in range(2))
    actions = normal(500, 4)
    envs.reset(seed=0)
    alone.reset(seed=0)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(envs.step, [actions] * 200))
    for _ in range(200):
        alone.step(actions)
    assert_same(envs.state, alone.state)
