"""Bad settings and bad environments get errors that name the cause, and leave the agent usable."""

import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
from forking import in_child
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from rl_envs import MODES, SMALL, Walk, assert_same_policy, learn, vector
from support import assert_refused, run_python

import hyperdrone as hd
from hyperdrone import nn, rl

NORMALIZE = gym.wrappers.NormalizeObservation


def without_a_mode():
    env = gym.vector.VectorWrapper(rl.Pendulum())
    env.metadata = {}
    return env


REFUSED = {
    "did you mean lr?": lambda: rl.SAC(Walk, learning_rate=0.1),
    "did you mean gamma?": lambda: rl.PPO(Walk, gama=0.9),
    "no setting 'rollout'; it takes": lambda: rl.TD3(Walk, rollout=8),
    "learn has no setting 'eval_evry'; did you mean eval_every?": lambda: rl.PPO(Walk).learn(1, eval_evry=1),
    "gamma: expected 0 to 1": lambda: rl.PPO(Walk, gamma=2),
    "gamma: expected a finite number": lambda: rl.PPO(Walk, gamma=lambda steps: 0.9),
    "lr at step 0": lambda: rl.PPO(Walk, lr=lambda steps: None),
    "batch_size: expected an integer": lambda: rl.PPO(Walk, batch_size=0),
    "hidden: expected a tuple": lambda: rl.PPO(Walk, hidden=64),
    "wiggle": lambda: rl.PPO(Walk, activation="wiggle"),
    "actor: expected a layer": lambda: rl.PPO(Walk, actor="MlpPolicy"),
    "has no keys": lambda: rl.PPO(Walk, actor_keys="a"),
    "use PPO": lambda: rl.SAC(Walk, actor=nn.GRU(4)),
    "critic: an Embedding": lambda: rl.PPO(Walk, critic=nn.Embedding(4, 2)),
    "turn normalize off": lambda: rl.SAC(Walk, actor=nn.Embedding(4, 2)),
    "steps: expected an integer": lambda: rl.PPO(Walk).learn(-1),
    "callback: expected a function": lambda: rl.PPO(Walk).learn(1, callback=[print]),
    "as log=": lambda: rl.PPO(Walk).learn(1, tensorboard=True),
    "log: expected a folder": lambda: rl.PPO(Walk).learn(1, log="run.csv"),
    "gamma is fixed": lambda: rl.PPO(Walk).set(gamma=0.5),
    "linear: steps": lambda: rl.linear(1, 0, 0),
    "save and load": lambda: pickle.dumps(rl.PPO(Walk)),
    "doesn't exist": lambda: rl.PPO("Pendulu-v1"),
    "expected a Gymnasium id": lambda: rl.PPO(None),
    "should return a Gymnasium Env": lambda: rl.PPO(list),
    "a new environment each time": lambda: rl.PPO(lambda env=Walk(): env),  # noqa: B008
    "pass an id or a function": lambda: rl.PPO(Walk(), num_envs=4),
    "from 1 to 4096": lambda: rl.PPO(Walk, num_envs=10**6),
    "FlattenObservation": lambda: rl.PPO("FrozenLake-v1"),
    "space of 'a.b' is Tuple": lambda: rl.PPO(Walk(Dict(a=Dict(b=Tuple([Discrete(2)]))))),
    "action space is MultiDiscrete": lambda: rl.PPO(Walk(actions=MultiDiscrete([2, 2]))),
    "a Box of floats": lambda: rl.PPO(Walk(actions=Box(0, 3, (1,), int))),
    "PPO for discrete": lambda: rl.SAC("CartPole-v1"),
    "bounded actions": lambda: rl.TD3(Walk(actions=Box(-np.inf, np.inf, (1,)))),
    "autoreset_mode": lambda: rl.PPO(without_a_mode()),
    "normalises observations by itself": lambda: rl.PPO(gym.wrappers.TimeLimit(NORMALIZE(Walk()), 5)),
    "remove the wrapper": lambda: rl.PPO(vector(lambda: NORMALIZE(Walk()), 2, MODES[0])),
    "NormalizeObservation": lambda: rl.PPO(gym.wrappers.vector.NormalizeObservation(rl.Pendulum())),
    "pass one as eval_env=": lambda: rl.PPO(Walk()).learn(1, eval_every=10),
    "pass one as env=": lambda: rl.PPO(Walk()).evaluate(),
    "another instance": lambda: rl.PPO(env := Walk()).learn(1, eval_env=gym.Wrapper(env)),
    "other spaces": lambda: rl.PPO(Walk).evaluate(env="Pendulum-v1"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_bad_argument_is_refused(words):
    assert_refused(REFUSED[words], hd.ArgumentError, [words])


def test_a_buffer_too_large_for_memory_is_refused():
    assert_refused(lambda: rl.SAC(Walk, buffer_size=2**36), hd.DeviceError, ["lower buffer_size"])


@pytest.mark.parametrize("name", SMALL)
def test_a_batch_too_large_for_memory_is_refused_before_any_step(name):
    sizes = {"hidden": (2**19,), "batch_size": 2**20} | ({"rollout": 2**20} if name == "ppo" else {})
    assert_refused(lambda: SMALL[name](Walk(), **sizes), hd.DeviceError, ["lower batch_size"])


def test_sizes_that_do_not_divide_work():
    agent = learn(rl.PPO(Walk, num_envs=3, rollout=11, batch_size=7, epochs=1, target_kl=0), 1e2)
    assert agent.steps == 102 and agent.updates == 3 * 5


def replacing(place, value, step=60):
    def change(env, result):
        return (*result[:place], value, *result[place + 1 :]) if env.steps == step else result

    return change


def crashing(env, result):
    if env.steps == 60:
        raise OSError("the simulator broke")
    return result


BAD_STEPS = [
    (
        replacing(0, np.float32([0, np.nan, 0])),
        hd.NotFiniteError,
        "Walk: environment 0 .*element 1.* step 60",
    ),
    (replacing(1, np.inf), hd.NotFiniteError, "Walk: environment 0 gave a reward .* step 60"),
    (replacing(0, np.float32([1])), hd.ShapeError, r"Walk, after step 59: .* \[1\], but should have \[3\]"),
    (replacing(0, np.zeros((1, 3), "f")), hd.ShapeError, r"\[1, 3\]"),
    (replacing(1, np.zeros(2)), hd.ShapeError, "reward has shape"),
    (replacing(1, None), hd.ArgumentError, "reward: expected"),
    (lambda env, result: result[: 4 if env.steps == 60 else 5], hd.ArgumentError, r"step\(\) should return"),
    (crashing, OSError, "the simulator broke"),
]


@pytest.mark.parametrize("name", SMALL)
def test_a_bad_step_is_dropped_whatever_was_wrong_with_it(name):
    policies = []
    for change, kind, pattern in BAD_STEPS:
        agent = SMALL[name](Walk(change=change))
        with pytest.raises(kind, match=pattern):
            learn(agent, 200)
        assert agent.steps == 59
        policies.append(learn(agent, 141).policy)
        assert agent.steps == 200 and not agent.policy.is_nan()
        assert_same_policy(policies[-1], policies[0])


@pytest.mark.parametrize("mode", MODES)
def test_a_nan_in_a_vector_names_its_row_and_its_key(mode):
    space = Dict(a=Box(0, 1, (1,)), b=Box(0, 1, (1,)))
    env = vector(lambda: Walk(space), 3, mode)
    env.envs[2].change = replacing(0, {"a": np.float32([0]), "b": np.float32([np.nan])}, step=5)
    agent = SMALL["ppo"](env)
    with pytest.raises(hd.NotFiniteError, match=r'Walk: environment 2 .*"b".* step 5'):
        learn(agent, 300)
    assert not learn(agent, 300).policy.is_nan()


def test_a_nan_in_evaluation_is_an_error_and_never_a_best_policy():
    agent = SMALL["ppo"](Walk())
    with pytest.raises(hd.NotFiniteError, match="Walk: in evaluation, the reward at step 3"):
        learn(agent, 50, eval_env=Walk(change=replacing(1, np.nan, step=3)))
    assert_refused(lambda: agent.best_policy, hd.CallOrderError, ["no best policy"])
    assert np.isfinite(learn(agent, 50).history[-1]["eval_return"])


def test_a_run_that_is_too_short_to_train_warns():
    with pytest.warns(UserWarning, match="untrained: 40 steps .* warmup=50"):
        learn(SMALL["sac"](Walk), 40)


def test_a_second_thread_can_read_the_policy_but_cannot_learn():
    agent, found = SMALL["ppo"](rl.Pendulum()), []

    def intrude():
        found.append(agent.policy)
        assert_refused(lambda: learn(agent, 50), hd.CallOrderError, ["another thread"])
        found.append(agent.steps)

    def callback(_):
        (thread := threading.Thread(target=intrude)).start()
        thread.join()
        assert_refused(lambda: learn(agent, 50), hd.CallOrderError, ["its own callback"])

    learn(agent, 50, callback=callback)
    assert found[1] == 50 and learn(agent, 50).steps == 100


@pytest.mark.parametrize("env", [rl.Pendulum, Walk])
def test_a_forked_child_is_told_to_make_its_own_agent(env):
    agent = SMALL["ppo"](env)

    def child():
        assert_refused(lambda: learn(agent, 200), hd.DeviceError, ["does not inherit an agent"])
        return learn(SMALL["ppo"](env), 200).policy

    assert_same_policy(in_child(child), learn(agent, 200).policy)


def test_without_gymnasium_the_package_imports_and_says_what_to_install():
    code = """
        import sys
        sys.modules["gymnasium"] = None
        from hyperdrone import rl
        try:
            rl.SAC("Pendulum-v1")
        except ImportError as error:
            print(error)
    """
    assert "pip install gymnasium" in run_python(code)
