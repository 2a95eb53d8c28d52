"""Runs the example of a custom loss, and checks its gradient against PyTorch's."""

import re
import subprocess
import sys

import torch
from examples import custom_loss as example
from support import assert_close, normal


def test_it_learns_to_balance():
    result = subprocess.run([sys.executable, example.__file__], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    first, *_, last = map(float, re.findall(r"mean return (\S+)", result.stdout))
    assert last >= 100 and last > first


def test_the_gradient_is_that_of_the_loss():
    logits, actions, advantages = normal(5, 3), [0, 2, 1, 1, 0], normal(5, seed=1)
    leaf = torch.tensor(logits, requires_grad=True)
    (-torch.tensor(advantages) * leaf.log_softmax(1)[range(5), actions]).mean().backward()
    assert_close(example.gradient(logits, actions, advantages), leaf.grad.numpy(), "float32")
