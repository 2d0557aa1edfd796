"""What every classifier promises."""

import copy

import numpy as np
import pytest
import torch

import fsrs
from fsrs.data.scenes import Examples
from fsrs.harness.classification import ClassificationBenchmark
from fsrs.harness.loop import Loop
from fsrs.methods.classification.episodic import Classifier
from fsrs.methods.contract import RECIPES, Context
from fsrs.nn.encoder import Encoder
from fsrs.nn.training import Job
from fsrs.registry import METHODS
from tests.helpers import configured

NAMES = [name for name in METHODS.names() if issubclass(METHODS.load(name), Classifier)]
FROZEN = {"backbone": "tiny", "size": 32, "train_backbone": "none"}


@pytest.fixture(scope="module")
def options():
    return {"dataset": "toy", "shots": [5], "episodes": 10}


@pytest.fixture
def episodes(toy, options):
    return ClassificationBenchmark(toy, fsrs.RunOptions(method="", **options | {"episodes": 1}))


def fitted(name, runtime, benchmark, steps):
    method = configured(name, runtime, **FROZEN | {"base.steps": steps})
    method.context = benchmark.context
    return Loop(method, benchmark, 0)


@pytest.mark.parametrize("name", NAMES)
def test_pitfall_20_queries_stay_independent_on_a_frozen_backbone_too(name, episodes, cpu):
    loop = fitted(name, cpu, episodes, 2)
    before = copy.deepcopy(loop.model.state_dict())
    episode = episodes.protocols[0].episodes[0]
    images = [each.picture.decode() for each in episode.queries.scenes[:6]]

    def scores(support, batches):
        with cpu.seeded(0):
            predictor = loop.method.adapt(loop.model, support, Job("", 0, cpu, encode=loop.encode))
        with cpu.inference():
            return torch.cat(
                [torch.stack(predictor(loop.method.encode(loop.model, b))) for b in batches]
            )

    together = scores(episode.support, [images])
    assert together.std(0).min() > 0
    tolerance = {"rtol": 1e-3, "atol": 1e-3 * together.std(0).min().item() + 1e-6}
    torch.testing.assert_close(
        scores(episode.support, [[i] for i in images]), together, **tolerance
    )
    backwards = Examples(episode.support.classes[::-1], episode.support.scenes[::-1])
    torch.testing.assert_close(scores(backwards, [images]).flip(1), together, **tolerance)
    torch.testing.assert_close(loop.model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", NAMES)
def test_a_frozen_backbone_sees_each_training_image_once(name, episodes, cpu, monkeypatch):
    seen, forward = [], Encoder.forward

    def spy(self, images):
        # Masked copies, which are new images, are float.
        seen.extend(each.numpy().tobytes() for each in images if each.dtype == torch.uint8)
        return forward(self, images)

    monkeypatch.setattr(Encoder, "forward", spy)
    loop = fitted(name, cpu, episodes, 12)
    assert len(seen) == len(set(seen)) > 100
    with cpu.seeded(0):
        start = loop.method.build(())
    torch.testing.assert_close(*(list(each.encoder.parameters()) for each in (loop.model, start)))


def test_any_sampler_serves_all_under_one_protocol(options):
    chosen = options | {"sampler": "fine-grained", "test_sampler": "fine-grained", "episodes": 3}
    records = [
        fsrs.run(fsrs.RunOptions(method=name, **chosen, settings={"base.steps": 2}))[0]
        for name in NAMES
    ]
    assert len({each.protocol["id"] for each in records}) == 1
    assert len(records) >= 7
    assert "The test episodes include generated classes." in records[0].notes


@pytest.mark.parametrize("dataset", ["eurosat", "fair1m"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_gives_all_one_backbone_and_as_many_tasks(recipe, dataset, cpu):
    configs = [configured(name, cpu, recipe, dataset).config for name in NAMES]
    budgets = {(c.backbone, c.size, c.base.steps * getattr(c, "tasks", 1)) for c in configs}
    assert len(budgets) == 1


@pytest.mark.parametrize(
    "backbone", ["resnet10t", "test_vit", "test_convnext", "swin_tiny_patch4_window7_224"]
)
def test_timm_backbones_take_any_bands_and_train_their_last_stage(backbone, cpu):
    settings = {"backbone": backbone, "weights": "random", "size": 64, "train_backbone": "last"}
    method = configured("protonet", cpu, **settings)
    method.context = Context(("a", "b", "c", "d"), 5)
    model = method.build(())
    (embedding,) = method.encode(model, [np.full((9, 9, 4), 3000, np.uint16)])
    assert embedding.norm().item() == pytest.approx(method.config.norm, rel=1e-3)
    assert {each.requires_grad for each in model.encoder.parameters()} == {True, False}


def test_pitfall_8_statistics_follow_the_bands(cpu):
    encoder = Encoder(configured("protonet", cpu, backbone="pixels").config, 3)
    images = torch.randn(8, 3, 16, 16) * torch.tensor([1, 500, 0]).view(3, 1, 1)
    images += torch.tensor([13, 9000, 4]).view(3, 1, 1)
    encoder.measure(images.double().split(3))
    deviation, mean = torch.std_mean(encoder(images), (0, 2, 3), correction=0)
    assert [*mean, *deviation] == pytest.approx([0, 0, 0, 1, 1, 0], abs=1e-3)


def test_conv4_has_the_papers_6272_values(cpu):
    assert Encoder(configured("protonet", cpu, "paper", "fair1m").config, 3).width == 14 * 14 * 32
