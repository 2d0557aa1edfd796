"""Against the real torchmeta 1.8: ``tox -e torchmeta``."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional
from torchvision.transforms import Compose, Normalize, ToTensor

import fsrs
from fsrs.harness.records import Record
from fsrs.methods.classification.episodic import Batch
from fsrs.methods.classification.gradient import GradientConfig
from fsrs.methods.classification.protonet import Prototypes
from fsrs.methods.contract import Context
from fsrs.seeds import generator
from tests.helpers import python_blocks

if not find_spec("torchmeta"):
    pytest.skip("needs torchmeta: tox -e torchmeta", allow_module_level=True)

from fsrs.bridge import MetaModuleFOMAML, from_torchmeta, to_torchmeta

# isort: split
from torchmeta import modules
from torchmeta.transforms import Categorical, ClassSplitter
from torchmeta.utils import data, gradient_update_parameters, prototype


class Shades(data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, number):
        rng = generator("shade", self.index, int(number))
        colour = generator("colour", self.index).uniform(30, 220, 3)
        picture = Image.fromarray(rng.normal(colour, 5, (16, 16, 3)).astype(np.uint8))
        return self.transform(picture) if self.transform else picture, self.target_transform(
            self.index
        )


class Colours(data.ClassDataset):
    num_classes = 6

    def __init__(self, split, transform):
        super().__init__(meta_split=split)
        self.transform = transform

    def __getitem__(self, index):
        return Shades(index + 6 * self.meta_test, self.transform, self.get_target_transform(index))


def colours(split, transform=None):
    tasks = data.CombinationMetaDataset(Colours(split, transform), 5, Categorical(5))
    return ClassSplitter(tasks, num_train_per_class=1, num_test_per_class=2)


class Small(MetaModuleFOMAML):
    def network(self, bands, size, ways):
        return modules.MetaSequential(
            torch.nn.Conv2d(bands, 8, 1),
            modules.MetaConv2d(8, 16, 3, 2),
            modules.MetaBatchNorm2d(16, momentum=1.0, track_running_stats=False),
            torch.nn.ReLU(),
            torch.nn.AdaptiveMaxPool2d(1),
            torch.nn.Flatten(),
            modules.MetaLinear(16, ways),
        )


def test_torchmetas_own_splitter_works_on_this_torch():
    batch = next(iter(data.BatchMetaDataLoader(colours("train", ToTensor()), batch_size=2)))
    assert [sorted(labels.tolist()) for labels in batch["train"][1]] == [[0, 1, 2, 3, 4]] * 2


def test_a_torchmeta_dataset_runs_in_the_harness():
    options = fsrs.RunOptions(
        method="protonet",
        dataset="colours",
        recipe="quick",
        shots=[1],
        queries=2,
        episodes=20,
        settings={"base.steps": 10, "base.shots": "1"},
    )
    records = [
        fsrs.run(options, dataset=from_torchmeta(colours("train", form), colours("test", form)))[0]
        for form in (None, ToTensor())
    ]
    assert records[0].protocol["id"] == records[1].protocol["id"]
    assert (records[0].dataset, len(records[0].protocol["novel"])) == ("colours", 6)
    assert records[0].metrics["accuracy"].mean > 90


def test_normalised_tensors_are_refused():
    normalised = colours("train", Compose([ToTensor(), Normalize(0.5, 0.1)]))
    with pytest.raises(fsrs.FsrsError, match="Normalize"):
        from_torchmeta(normalised, normalised)


@pytest.mark.parametrize("part", ["base", "novel"])
def test_an_fsrs_dataset_feeds_torchmetas_loader(part):
    episodes = to_torchmeta("toy", part, shots=5, size=8, queries=4, episodes=8)
    batches = list(data.BatchMetaDataLoader(episodes, batch_size=4))
    (support, known), (queries, wanted) = batches[0]["train"], batches[0]["test"]
    assert (len(batches), support.shape, queries.shape) == (2, (4, 25, 3, 8, 8), (4, 20, 3, 8, 8))
    assert 0.8 < support.max() <= 1
    prototypes = prototype.get_prototypes(support.flatten(2), known, 5)
    nearest = torch.cdist(queries.flatten(2), prototypes).argmin(2)
    assert (nearest == wanted).float().mean() > 0.6


def test_prototypes_and_their_loss_equal_torchmetas():
    support, queries = torch.randn(10, 7), torch.randn(15, 7)
    known, wanted = torch.randperm(10) % 5, torch.randperm(15) % 5
    summary = Prototypes().summarise(support, known, 5)
    theirs = prototype.get_prototypes(support[None], known[None], 5)
    torch.testing.assert_close(summary[0], theirs[0])
    loss = prototype.prototypical_loss(theirs, queries[None], wanted[None])
    torch.testing.assert_close(Prototypes().losses(summary, queries, wanted)["prototype"], loss)


def test_first_order_gradients_equal_torchmetas(cpu):
    settings = {"backbone": "pixels", "size": 16, "tasks": 1, "inner.steps": 3, "inner.lr": 0.4}
    method = Small(GradientConfig().override(settings), cpu)
    method.context = Context(ways=5)
    model = method.build(()).train()
    images, labels = torch.randn(25, 3, 16, 16), torch.arange(25) % 5
    ours = method.losses(model, lambda: Batch(images, labels, 5, [None] * 10))["query"]

    network, params = method.network(3, 16, 5), None
    network.load_state_dict(model.head.state_dict(), strict=False)
    for _ in range(3):
        loss = functional.cross_entropy(network(images[:10], params=params), labels[:10])
        params = gradient_update_parameters(network, loss, params, 0.4, first_order=True)
    theirs = functional.cross_entropy(network(images[10:], params=params), labels[10:])
    torch.testing.assert_close(
        torch.autograd.grad(ours, list(model.head.parameters())),
        torch.autograd.grad(theirs, list(network.parameters())),
    )


def test_a_metamodule_learns_and_keeps_queries_apart(monkeypatch):
    options = fsrs.RunOptions(
        method="small", dataset="toy", shots=[5], episodes=10, precision="float32"
    )
    (together,) = fsrs.run(options, method_class=Small)
    assert together.metrics["accuracy"].mean > 35
    monkeypatch.setenv("FSRS_CACHE", "another")
    monkeypatch.setattr("fsrs.harness.classification.ClassificationBenchmark.queries_at_once", 1)
    assert fsrs.run(options, method_class=Small)[0].metrics == together.metrics


def test_the_manuals_metamodule_runs_as_it_is_written():
    code = python_blocks("docs/torchmeta.md")[-1]
    exec(code.replace('"toy"', '"toy", shots=5, episodes=10'), {"__name__": "page"})
    (path,) = Path("results").glob("*.json")
    assert Record.read(path).metrics["accuracy"].mean > 35
