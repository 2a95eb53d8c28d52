"""The loop around training: schedules, callbacks, evaluation, logs and Ctrl-C."""

import csv
import functools
import os
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from forking import isolated
from rl_envs import MODES, SMALL, Walk, assert_same_policy, learn, timeless, vector
from support import assert_close, assert_same

from hyperdrone import flight, nn, rl

COSTS = ("position", "velocity", "rates", "action_change", "heading", "tilt", "sinking", "straying")
NO_COSTS = dict.fromkeys(COSTS, 0)


@pytest.mark.parametrize("env", [rl.Pendulum, Walk])
@pytest.mark.parametrize("name", SMALL)
def test_neither_pauses_nor_evaluation_change_a_run(name, env):
    whole, parts = (SMALL[name](env, num_envs=1, lr=rl.linear(1e-2, 0, 1500)) for _ in range(2))
    learn(whole, 1300, eval_every=0)
    for steps in (170, 0, 830, 3, 297):
        learn(parts, steps, eval_every=130, eval_episodes=2).evaluate(1)
    assert_same_policy(parts.policy, whole.policy)


def test_schedules_are_asked_at_the_start_of_each_iteration():
    agent = SMALL["ppo"](rl.Pendulum(2), lr=rl.linear(0.004, 0.001, 300), clip=lambda steps: 1 / (5 + steps))
    clips = []
    learn(agent, 500, callback=lambda agent: clips.append(agent.settings["clip"]))
    assert [row["lr"] for row in agent.history] == pytest.approx([0.004, 0.003, 0.002, 0.001, 0.001])
    assert clips == [1 / (5 + steps) for steps in range(0, 500, 100)]


def test_a_callback_changes_settings_and_stops_the_run():
    policies = []

    def callback(agent):
        policies.append(agent.policy)
        agent.set(lr=0)
        return np.int64(agent.steps) < 150

    agent = learn(SMALL["ppo"](rl.Pendulum(), lr=lambda _: 0.01, normalize=False), 1000, callback=callback)
    assert [row["steps"] for row in agent.history] == [50, 100, 150]
    assert_same_policy(policies[0], policies[2])


@pytest.mark.parametrize("name", SMALL)
def test_the_settings_make_the_same_agent_again(name):
    actor = nn.Sequential(nn.Dense(5, "tanh"), nn.LayerNorm())
    agent = SMALL[name]("Pendulum-v1", seed=4, actor=actor, activation="elu")
    assert agent.settings["actor"] == actor and agent.settings["activation"] == "elu"
    again = type(agent)("Pendulum-v1", **agent.settings)
    assert_same_policy(learn(again, 200).policy, learn(agent, 200).policy)


def test_the_policy_keeps_its_states_and_changing_it_leaves_the_agent_alone():
    agent = learn(SMALL["ppo"](rl.Pendulum(), actor=nn.GRU(4)), 50)
    x, before = np.ones((1, 3)), agent.policy
    action = agent.policy.evaluate_step(x, agent.policy.initial_state())
    before.init_weights(1)
    agent.best_policy.init_weights(1)
    for policy in (agent.policy, agent.best_policy):
        assert_same(policy.evaluate_step(x, policy.initial_state()), action)


def play(policy, seed):
    env, total = gym.make("CartPole-v1"), 0
    seen, ended = env.reset(seed=seed)[0], False
    while not ended:
        seen, reward, terminated, truncated, _ = env.step(int(policy(seen)[0]))
        total, ended = total + reward, terminated or truncated
    return total


@pytest.mark.parametrize("mode", [None, *MODES])
def test_evaluation_gives_the_returns_of_a_plain_loop(mode):
    agent = learn(SMALL["ppo"]("CartPole-v1"), 400)
    env = mode and vector(functools.partial(gym.make, "CartPole-v1"), 3, mode)
    expected = [play(agent.policy, 2**30 + episode) for episode in range(7)]
    assert agent.evaluate(7, env=env).tolist() == expected and len(set(expected)) > 1


def test_evaluation_in_go_repeats_and_obeys_max_steps():
    agent = rl.PPO(flight.Quadrotors("crazyflie", 2, seconds=0.1, costs=NO_COSTS))
    assert agent.evaluate(3).tolist() == [10] * 3
    assert agent.evaluate(3, max_steps=4).tolist() == [4] * 3
    assert (
        agent.evaluate(5, env=flight.Quadrotors("crazyflie", 2, seconds=0.2, costs=NO_COSTS)).tolist()
        == [20] * 5
    )
    agent = rl.SAC(rl.Pendulum())
    assert_same(agent.evaluate(4), agent.evaluate(4))
    assert len(set(agent.evaluate(4))) == 4


def test_an_episode_that_never_ends_is_cut_with_a_warning():
    class Endless(Walk):
        def step(self, action):
            return np.zeros(3, np.float32), 1, False, False, {}

    with pytest.warns(UserWarning, match="cut an episode after 10000 steps"):
        assert rl.PPO(Endless).evaluate(1) == [10_000]
    assert learn(SMALL["ppo"](Endless), 200, eval_max_steps=9).history[-1]["eval_return"] == 9


def test_the_best_policy_is_the_one_that_evaluated_best():
    policies = []
    agent = SMALL["ppo"](rl.Pendulum(), lr=0.1)
    learn(agent, 600, eval_every=50, callback=lambda agent: policies.append(agent.policy))
    best = np.argmax([row["eval_return"] for row in agent.history])
    assert best < len(policies) - 1
    assert_same_policy(agent.best_policy, policies[best])


def test_the_best_policy_is_played_again_when_the_episodes_change():
    def paying(bonus):
        return Walk(change=lambda env, result: (result[0], bonus + env.actions[-1][0], *result[2:]))

    agent = SMALL["ppo"](paying(0), lr=0.01)
    learn(agent, 50, eval_env=paying(100))
    assert_same_policy(learn(agent, 500, eval_env=paying(0), eval_every=10**6).best_policy, agent.policy)


def test_by_default_evaluation_takes_few_steps_and_covers_the_end():
    history = learn(SMALL["ppo"](rl.Pendulum(4), rollout=1000, epochs=1, batch_size=1000), 100_000).history
    assert [row["steps"] for row in history if "eval_return" in row] == [4000, 68_000, 100_000]


def test_the_progress_bar_reaches_the_end(capsys):
    SMALL["ppo"](rl.Pendulum()).learn(400)
    out, err = capsys.readouterr()
    assert not out and "400/400" in err and "return -" in err


def test_the_plot_shows_the_history(tmp_path):
    agent = learn(SMALL["ppo"](rl.Pendulum(), rollout=200), 600, eval_every=300)
    training, evaluation = agent.plot(tmp_path / "run.png").axes[0].lines
    assert list(training.get_xdata()) == [200, 400, 600] and list(evaluation.get_xdata()) == [300, 600]
    assert evaluation.get_ydata()[-1] == agent.history[-1]["eval_return"]
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


def read_csv(folder):
    with open(folder / "progress.csv", newline="") as file:
        return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]


def test_logs_hold_the_history_and_a_resumed_run_continues_them(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logs = {"log": tmp_path / "logs", "tensorboard": True, "eval_every": 100}
    agent = learn(SMALL["sac"](rl.Pendulum(), warmup=250), 300)
    learn(agent, 200, **logs).save(tmp_path / "agent.zip")
    agent = learn(rl.SAC.load(tmp_path / "agent.zip"), 200, **logs)
    (folder,) = (tmp_path / "logs").iterdir()
    assert read_csv(folder) == agent.history
    events = EventAccumulator(str(folder)).Reload().Scalars("critic_loss")
    assert [event.step for event in events] == [300, 400, 500, 600, 700]
    assert_close([event.value for event in events], [row["critic_loss"] for row in agent.history], "float32")


def test_a_log_only_ever_gains_rows_and_columns(tmp_path):
    logs = {"log": tmp_path / "logs", "eval_every": 40}
    agent = SMALL["sac"](rl.Pendulum())
    learn(agent, 80, **logs).save(tmp_path / "agent.zip")
    assert "critic_loss" not in learn(agent, 80, **logs).history[0]
    (folder,) = (tmp_path / "logs").iterdir()
    other = learn(SMALL["sac"](rl.Pendulum()), 160, **logs)
    assert timeless(other.history) == timeless(agent.history) and read_csv(folder) == agent.history
    earlier = learn(rl.SAC.load(tmp_path / "agent.zip"), 40, **logs)
    assert read_csv(folder) == agent.history + earlier.history[-1:]


def interrupted(case):
    """A signal comes in the middle of a PPO update that would take minutes, or from inside a step."""

    def signalling(env, result):
        if env.steps == 70:
            os.kill(os.getpid(), signal.SIGINT)
        return result

    def make():
        if case == "update":
            return rl.PPO(rl.Pendulum(), rollout=4096, epochs=1000, batch_size=2, target_kl=0)
        return SMALL["sac"](rl.Pendulum() if case == "go" else Walk(change=signalling))

    def watch():
        while agent.updates < 20:
            pass
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    agent = make()
    if case != "python":
        threading.Thread(target=watch).start()
    with pytest.raises(KeyboardInterrupt):
        learn(agent, 10**9)
    assert not agent.policy.is_nan()
    if case == "update":
        assert agent.updates < 1000 * 2048
    elif case == "go":
        assert_same_policy(learn(agent, 100).policy, learn(make(), agent.steps).policy)
    else:
        assert agent.steps == 69 and learn(agent, 31).steps == 100


@pytest.mark.parametrize("case", ["go", "python", "update"])
def test_ctrl_c_leaves_a_usable_agent(case):
    isolated(interrupted, case)
