import pytest
import torch
from torch import nn

from fsrs.nn import training
from fsrs.nn.training import DivergedError, Job, Schedule


def train(runtime, folder, schedule, stop_at=None):
    """Train a small network with batch norm and dropout; return its state and the steps taken."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 1, 3)
    model = runtime.place(nn.Sequential(*layers))
    steps = []

    def losses(rng):
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        steps.append(None)
        return {"square": model(torch.tensor(rng.random((2, 3, 6, 6))).float()).square().mean()}

    Job("Test", 1, runtime, folder).train(model, losses, schedule)
    return model.state_dict(), len(steps)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_resumed_run_ends_bit_for_bit_as_an_unbroken_one(cpu, tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    schedule = Schedule(steps=8, lr=0.05, warmup=2, optimizer=optimizer)
    unbroken, _ = train(cpu, None, schedule)
    with pytest.raises(KeyboardInterrupt):
        train(cpu, tmp_path, schedule, stop_at=4)
    resumed, steps = train(cpu, tmp_path, schedule)
    assert 4 <= steps < 8
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)
    finished, steps = train(cpu, tmp_path, schedule)
    assert steps == 0
    torch.testing.assert_close(finished, unbroken, atol=0, rtol=0)


def test_sgd_by_hand(cpu):
    model = nn.ParameterList([torch.ones(()), torch.ones(())])
    schedule = Schedule(steps=2, optimizer="sgd", lr=0.1, weight_decay=0, warmup=0, decay="none")
    groups = [([model[0]], 1.0), ([model[1]], 0.5)]
    Job("Test", 0, cpu).train(model, lambda rng: {"a": model[0], "b": model[1]}, schedule, groups)
    assert [each.item() for each in model] == pytest.approx([1 - 0.29, 1 - 0.145])


def test_the_rate_warms_up_and_decays():
    schedule = Schedule(steps=100, lr=2, warmup=3)
    assert [schedule.rate(step) for step in (0, 50, 100)] == pytest.approx([0.5, 1, 0])


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda x: (x - 1).sqrt(), "root loss is NaN"), (lambda x: x.sqrt(), "gradient is infinite")],
)
def test_divergence_is_named_and_never_stored(cpu, tmp_path, loss, message):
    model = nn.ParameterList([torch.zeros(())])
    with pytest.raises(DivergedError, match=f"{message} at step 1"):
        Job("Test", 0, cpu, tmp_path).train(
            model, lambda rng: {"root": loss(model[0])}, Schedule(steps=1)
        )
    assert not list(tmp_path.iterdir())
