"""FOMAML and Reptile on quadratics, where the answers are known."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fsrs.methods.classification.episodic import Batch
from fsrs.methods.classification.fomaml import first_order
from fsrs.methods.classification.gradient import Inner, inner_loop
from fsrs.methods.classification.reptile import displacement
from fsrs.methods.contract import Context
from fsrs.nn.training import Job
from tests.helpers import configured

NUMBERS = st.floats(-3, 3)
RATES = st.floats(0.05, 0.9)


def towards(target):
    return lambda weights: (weights["w"] - target).square().sum() / 2


@given(NUMBERS, NUMBERS, NUMBERS, RATES)
def test_the_meta_gradient_is_first_order(theta, a, b, rate):
    start = {"w": torch.tensor(theta, requires_grad=True)}
    adapted = inner_loop(start, towards(a), Inner(lr=rate), 1, {})
    towards(b)(first_order(start, adapted)).backward()
    assert start["w"].grad.item() == pytest.approx(theta - rate * (theta - a) - b, abs=1e-5)


@given(NUMBERS, NUMBERS, NUMBERS, RATES, st.integers(1, 5))
def test_reptile_moves_towards_the_mean_of_its_copies(theta, a, b, rate, steps):
    start = {"w": torch.tensor(theta, requires_grad=True)}
    adapted = [inner_loop(start, towards(each), Inner(lr=rate), steps, {}) for each in (a, b)]
    displacement(start, adapted).backward()
    move = (1 - (1 - rate) ** steps) * ((a + b) / 2 - theta)
    assert -start["w"].grad.item() == pytest.approx(move, abs=1e-5)


def test_the_inner_adam_equals_torchs_and_its_moments_carry_on():
    weight = torch.randn(5, requires_grad=True)
    weights, moments = {"w": weight.clone()}, {"steps": torch.tensor(0), "w": torch.zeros(5)}
    optimizer = torch.optim.Adam([weight], 0.1, (0.0, 0.999))
    for target in (1, -2):
        weights = inner_loop(weights, towards(target), Inner(optimizer="adam", lr=0.1), 3, moments)
        for _ in range(3):
            optimizer.zero_grad()
            towards(target)({"w": weight}).backward()
            optimizer.step()
    torch.testing.assert_close(weights["w"], weight.detach())


@pytest.mark.parametrize("epsilon", [1, 0.25])
def test_a_reptile_step_goes_epsilon_of_the_way(epsilon, cpu):
    settings = {"tasks": 1, "base.steps": 1, "base.lr": epsilon, "inner.optimizer": "sgd"}
    method = configured("reptile", cpu, **settings)
    method.context = Context(ways=3)
    model = method.build(()).train()
    task = Batch(torch.randn(6, 3, 16, 16), torch.arange(6) % 3, 3, [None] * 6)
    adapted = method.learn(model, task.inputs, task.labels, method.config.inner.steps, {})
    expected = {name: each.lerp(adapted[name], epsilon) for name, each in model.weights().items()}
    assert adapted["head.2.weight"].any()
    Job("", 0, cpu).train(model, lambda _: method.losses(model, lambda: task), method.config.base)
    torch.testing.assert_close(model.weights(), expected)
