"""Train with a loss of your own, by giving its gradient to `backward`. Here it is REINFORCE on CartPole.

python examples/custom_loss.py
"""

import statistics
import sys

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

import hyperdrone as hd
from hyperdrone import nn

Array = NDArray[np.floating]

EPISODES, REPORT_EVERY = 400, 50
LEARNING_RATE = 1e-2
DISCOUNT = 0.99


def gradient(logits: Array, actions: list[int], advantages: Array) -> Array:
    """Return the gradient of -mean(advantage · log softmax(logits)[action]) with respect to the logits."""
    result: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
    result /= result.sum(axis=1, keepdims=True)
    result[range(len(actions)), actions] -= 1
    result *= advantages[:, None] / len(actions)
    return result


def train(seed: int) -> float:
    """Take one step for each episode, and return the mean return of the last ones."""
    policy = hd.Model(nn.MLP(2, (32,)), (4,), seed=seed)
    optimizer = hd.optim.Adam(policy, lr=LEARNING_RATE)
    env, rng, returns = gym.make("CartPole-v1"), np.random.default_rng(seed), []
    for episode in range(1, EPISODES + 1):
        observation, _ = env.reset(seed=int(rng.integers(2**32)))
        observations, actions, ended = [], [], False
        while not ended:
            observations.append(observation)
            # With Gumbel noise, the largest logit is a sample of the softmax.
            actions.append(int(np.argmax(policy(observation) + rng.gumbel(size=2))))
            observation, _, fell, timed_out, _ = env.step(actions[-1])
            ended = fell or timed_out
        returns_to_go = np.cumsum(DISCOUNT ** np.arange(len(actions)))[::-1]  # every reward is 1

        policy.zero_gradient()
        logits = policy.forward(np.array(observations))
        policy.backward(
            gradient(logits, actions, (returns_to_go - returns_to_go.mean()) / returns_to_go.std())
        )
        optimizer.lr = LEARNING_RATE * (1 - (episode - 1) / EPISODES)
        optimizer.step()

        returns.append(len(actions))
        if episode % REPORT_EVERY == 0:
            print(f"Episode {episode}: mean return {statistics.mean(returns[-REPORT_EVERY:]):.0f}")
    return statistics.mean(returns[-REPORT_EVERY:])


if __name__ == "__main__":
    if train(seed=0) < 100:  # random actions get about 22
        sys.exit("error: the policy did not learn to balance the pole")
