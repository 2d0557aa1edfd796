"""What tells each metric classifier from its look-alikes."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from fsrs.methods.classification import rgfs_net
from fsrs.methods.classification.episodic import Batch
from fsrs.methods.classification.protonet import Prototypes
from fsrs.methods.classification.relationnet import RelationNetConfig, Relations
from fsrs.methods.classification.siamese import Pairs
from fsrs.methods.classification.spn import StablePrototypes
from fsrs.nn.stochastic import DropBlock
from tests.helpers import configured, image

LABELS = torch.arange(6) % 3


def batch(method):
    pictures = [image("a", i).picture for i in range(12)]
    return Batch(method.images(pictures), torch.arange(12) % 3, 3, pictures[:6])


def moved(model, loss):
    """Name the parameters that a loss has a gradient for."""
    model.zero_grad()
    loss.backward(retain_graph=True)
    return {n for n, each in model.named_parameters() if each.grad is not None and each.grad.any()}


def test_protonet_is_a_linear_classifier_that_ignores_translation():
    support, queries, judge = torch.randn(6, 4), torch.randn(5, 4), Prototypes()
    means = (support[:3] + support[3:]) / 2
    linear = functional.linear(queries, 2 * means, -means.square().sum(1))
    logits = judge(judge.summarise(support, LABELS, 3), queries)
    torch.testing.assert_close(logits.softmax(1), linear.softmax(1))
    torch.testing.assert_close(judge(judge.summarise(support + 3, LABELS, 3), queries + 3), logits)


def test_siamese_scores_are_symmetric_and_averaged_within_a_class():
    support, queries, judge = torch.randn(6, 4), torch.randn(6, 4), Pairs(4)
    torch.nn.init.normal_(judge.weight)
    pairs = judge.logits(queries, support).sigmoid()
    torch.testing.assert_close(pairs, judge.logits(support, queries).sigmoid().T)
    torch.testing.assert_close(judge.logits(support, support).diag(), judge.bias.expand(6))
    summary = judge.summarise(support, LABELS, 3)
    torch.testing.assert_close(judge(summary, queries).exp(), (pairs[:, :3] + pairs[:, 3:]) / 2)
    same = LABELS[:, None] == LABELS
    balanced = -(pairs[same].log().mean() + (1 - pairs[~same]).log().mean()) / 2
    torch.testing.assert_close(judge.losses(summary, queries, LABELS)["pair"], balanced)


def test_relations_convolve_concatenated_maps_and_are_asymmetric():
    first, second = torch.randn(2, 3, 4, 5, 5)
    judge = Relations(4, 5, RelationNetConfig()).eval()
    scores = judge(judge.summarise(first, LABELS[:3], 3), second)
    kernel = torch.cat([judge.of_class.weight, judge.of_query.weight], 1)
    pair = functional.conv2d(torch.cat([first[2], second[1]])[None], kernel, padding=1)
    torch.testing.assert_close(scores[1, 2], judge.rest(pair)[0, 0])
    assert 0 < scores.min() < scores.max() < 1
    assert not torch.allclose(scores.sum(1), torch.ones(3), atol=0.01)
    assert not torch.allclose(judge(judge.summarise(second, LABELS[:3], 3), first).T, scores)


def test_spn_without_noise_is_protonet(cpu):
    quiet, plain = configured("spn", cpu, drop_rate=0, dropout=0), configured("protonet", cpu)
    model, reference, task = quiet.build(()), plain.build(()), batch(plain)
    reference.load_state_dict(model.state_dict())
    losses = quiet.task_losses(model, task)
    assert losses["variance"].item() == pytest.approx(0, abs=1e-8)
    torch.testing.assert_close(losses["prototype"], plain.task_losses(reference, task)["prototype"])
    ours, theirs = (
        each.judge(each.judge.summarise(each(task.inputs[:6]), LABELS, 3), each(task.inputs[6:]))
        for each in (model.eval(), reference.eval())
    )
    torch.testing.assert_close(ours, theirs.softmax(1))


def test_the_variance_loss_is_equation_4_and_has_a_gradient(cpu):
    distances = torch.rand(6, 3, 4) * 5
    true = (-distances).softmax(1)[range(6), LABELS].numpy()
    losses = StablePrototypes(0.5).distance_losses(distances, LABELS)
    assert losses["variance"].item() == pytest.approx(0.5 * np.std(true, 1).sum(), abs=1e-3)
    assert losses["prototype"].item() == pytest.approx(-np.log(true).mean())
    method = configured("spn", cpu)
    model = method.build(()).train()
    assert "encoder.backbone.net.0.weight" in moved(
        model, method.task_losses(model, batch(method))["variance"]
    )


@pytest.mark.parametrize("training", [True, False])
def test_dropblock_drops_squares_in_all_channels_and_keeps_the_mean(training):
    masks = DropBlock(0.3, 3, 40, 0).train(training)(torch.ones(2, 1, 2, 30, 30))
    torch.testing.assert_close(masks.mean((3, 4)), torch.ones(2, 40, 2))
    assert torch.equal(masks[:, :, 0], masks[:, :, 1])
    assert torch.equal(masks[0], masks[1]) != training
    dropped = (masks[0, :, 0] == 0).float()
    assert dropped[:, 1:-1, 1:-1].mean() == pytest.approx(1 - (1 - 0.3 / 9) ** 9, abs=0.03)


def test_the_triplet_negative_is_the_nearest_wrong_prototype():
    distances = torch.tensor([[2.0, 9.0, 3.0], [7.0, 1.0, 4.0]])[..., None]
    judge = rgfs_net.TripletPrototypes(rgfs_net.RGFSNetConfig())
    loss = judge.distance_losses(distances, torch.tensor([0, 1]))["triplet"]
    assert loss.item() == ((1.5 + 2 - 3) + 0) / 2


def test_the_masked_term_ignores_other_pixels():
    masks = rgfs_net.draw_masks(torch.zeros(2, 3, 224, 224), 0.1, 8)
    assert masks.sum((1, 2, 3)).tolist() == [78 * 64] * 2
    assert not torch.equal(masks[0], masks[1])
    errors = torch.where(masks, 2.0, 7.0)[:, None].expand(2, 4, 3, -1, -1)
    losses = rgfs_net.reconstruction_losses(errors, masks, rgfs_net.RGFSNetConfig())
    assert losses["mask"].item() == 5 * 2
    assert losses["reconstruction"].item() == pytest.approx(5 * (2 * 78 + 7 * 706) / 784)


def test_reconstruction_trains_the_bottleneck_and_decoder_but_not_the_embedding(cpu):
    method = configured("rgfs-net", cpu, size=40)
    model = method.build(()).train()
    losses = method.task_losses(model, batch(method))
    reached = moved(model, losses["reconstruction"] + losses["mask"])
    assert {"head.mix.weight", "decoder.0.weight"} <= reached
    assert "head.embed.weight" not in reached
    assert "head.embed.weight" in moved(model, losses["prototype"])

    pixels = [image("a", 0).picture.decode()]
    before = method.encode(model.eval(), pixels)
    del model.decoder
    torch.testing.assert_close(method.encode(model, pixels), before, rtol=0, atol=0)


def test_the_encoder_sees_masked_pixels_as_zero(cpu):
    model, seen = configured("rgfs-net", cpu).build(()), []
    model.encoder.backbone.mean += 100
    model.encoder.backbone.net.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    images = torch.full((2, 3, 16, 16), 103, dtype=torch.uint8)
    masks = rgfs_net.draw_masks(images, 0.5, 4)
    model.reconstruction_errors(images, masks)
    torch.testing.assert_close(seen[0], 3.0 * ~masks.expand(-1, 3, -1, -1))


@pytest.mark.parametrize("row", range(5))
def test_each_row_of_table_iii(row, cpu):
    switches = ["reconstruction", "mask_loss", "triplet", "bottleneck"]
    method = configured("rgfs-net", cpu, **{name: i < row for i, name in enumerate(switches)})
    model = method.build(()).train()
    expected = ["prototype", "variance", "reconstruction", "mask", "triplet"][: row + 2]
    assert set(method.task_losses(model, batch(method))) == set(expected)
    assert ("head.mix.weight" in model.state_dict()) == (row == 4)
