"""Perturbation methods and sites, against closed forms and naive implementations."""

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reviews import make_reviews
from torch import nn
from torch.nn.functional import cross_entropy, normalize

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import load_backend
from adwhy.models.outcomes.label import LabelOutcome
from adwhy.nn.batches import build_batch
from adwhy.nn.creative import build_network
from adwhy.nn.heads import compute_categorical_divergence
from adwhy.nn.perturbation_sites import AttentionScoreSite, WordEmbeddingSite
from adwhy.nn.replay import ForwardReplay
from adwhy.nn.tuned_backbone import FineTunedBackbone
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.training.losses import compute_supervised_loss
from adwhy.training.perturbation import PERTURBATION_METHODS, Perturbation

ROW_COUNT = 24
CPU = torch.device("cpu")


class NetworkCase:
    """An untrained network in training mode, and one batch with two texts, a field and an empty cell."""

    def __init__(self, **options):
        torch.manual_seed(0)
        table = make_reviews(ROW_COUNT).with_columns(
            other=make_reviews(ROW_COUNT, 1)["text"].scatter(3, ""), kind=pl.col("label")
        )
        config = ModelConfig.from_options(**{"encoder": "bilstm", **options})
        roles = ColumnRoles(text=("text", "other"), field="kind")
        backbone = config.encoders.encoder if config.encoders.fine_tune else None
        self.preprocessor = Preprocessor.fit(table, roles, backbone, load_backend(), config)
        self.batch = build_batch(self.preprocessor.encode(table, load_backend()), np.arange(ROW_COUNT), CPU)
        self.network = build_network(
            self.preprocessor, config, [LabelOutcome(frequencies={"bad": 0.5, "good": 0.5})]
        ).train()
        nn.init.normal_(self.network.heads["label"].weight, std=0.3)
        self.labels = torch.randint(2, (ROW_COUNT,))

    def predict(self):
        return self.network(self.batch).head_outputs

    def compute_loss(self, perturbation):
        torch.manual_seed(1)
        return compute_supervised_loss(
            self.network.heads, self.predict, {"label": self.labels[:, None].float()}, None, perturbation
        )

    def compute_gradients(self, loss):
        return torch.autograd.grad(loss, list(self.network.parameters()))


@pytest.mark.parametrize("pooling", ["plain", "conditional", "paired"])
def test_attention_at_encodes_once_and_matches_two_pass_gradients(pooling):
    case, calls = NetworkCase(pooling=pooling), []
    input_encoder = case.network.trunk.input_encoder
    input_encoder.encoder.register_forward_hook(lambda *_: calls.append(1))
    gradients = case.compute_gradients(case.compute_loss(Perturbation("attention-at", 2.0)))
    assert len(calls) == len(case.batch.texts)

    shifts = {
        pooling_layer.query: torch.zeros(*text.mask.shape, 1, requires_grad=True)
        for pooling_layer, text in zip(input_encoder.poolings, case.batch.texts, strict=True)
    }
    for query in shifts:
        query.register_forward_hook(lambda query, _, scores: scores + shifts[query])
    clean_loss = case.compute_loss(None)
    shift_gradients = torch.autograd.grad(clean_loss, list(shifts.values()), retain_graph=True)
    shifts.update(
        {
            query: 2 * normalize(gradient, dim=1, eps=1e-30)
            for query, gradient in zip(shifts, shift_gradients, strict=True)
        }
    )
    torch.testing.assert_close(
        gradients, case.compute_gradients(clean_loss + case.compute_loss(None)), atol=1e-4, rtol=1e-4
    )


def apply_random_shift(_, site):
    return site.apply_shift(site.normalize_shift(torch.randn_like(site.values)) / 2)


@pytest.mark.parametrize("kind", ["at", "iat", "vat", "ivat"])
@pytest.mark.parametrize("site", ["attention", "word", "tuned word"])
def test_adversarial_shift_raises_loss_more_than_random_shift(site, kind, tiny_text_backbone):
    case = NetworkCase(encoder=tiny_text_backbone, fine_tune=True) if site == "tuned word" else NetworkCase()
    case.network.eval()
    name = f"{site.split()[-1]}-{kind}"
    replay = ForwardReplay(case.predict, PERTURBATION_METHODS[name].site_type)
    clean, clean_loss = replay.run_unperturbed()[0]["label"], case.compute_loss(None)
    perturbed = replay.run_transformed(apply_random_shift)["label"]
    if PERTURBATION_METHODS[name].direction == "virtual":
        assert (
            case.compute_loss(Perturbation(name, 0.5)) - clean_loss
            > 2 * compute_categorical_divergence(clean, perturbed)
            > 0
        )
    else:
        random_loss_change = abs(cross_entropy(perturbed, case.labels, reduction="sum") - clean_loss)
        assert case.compute_loss(Perturbation(name, 0.5)) - 2 * clean_loss > 2 * random_loss_change > 0


@pytest.mark.parametrize("name", PERTURBATION_METHODS)
def test_replay_passes_share_dropout(name):
    case = NetworkCase()
    pass_count = 1 if PERTURBATION_METHODS[name].direction == "virtual" else 2
    assert case.compute_loss(Perturbation(name, 1e-6)).item() == pytest.approx(
        pass_count * case.compute_loss(None).item(), abs=1e-3
    )


def test_attention_at_matches_closed_form_gradient():
    torch.manual_seed(0)
    states, scores, head, shifts = torch.randn(4, 6, 5), torch.randn(4, 6), torch.randn(5, 3), []
    mask, labels = torch.arange(6) < torch.tensor([[6], [4], [2], [5]]), torch.tensor([0, 2, 1, 1])

    def predict(shifted):
        shifts.append(shifted.detach() - scores)
        return (shifted.masked_fill(~mask, -torch.inf).softmax(dim=1)[:, None] @ states)[:, 0] @ head

    adwhy.perturbed_loss(scores, mask, predict, labels, epsilon=3)
    weights = scores.masked_fill(~mask, -torch.inf).softmax(dim=1)
    pooled = weights[:, None] @ states
    pooled_gradient = ((pooled[:, 0] @ head).softmax(dim=1) - torch.eye(3)[labels]) @ head.T
    gradient = weights * ((states - pooled) @ pooled_gradient[..., None])[..., 0]
    torch.testing.assert_close(shifts[-1], 3 * normalize(gradient, dim=1), atol=1e-4, rtol=0)


def test_attention_projection_uses_score_differences():
    torch.manual_seed(0)
    scores, gradient = torch.randn(2, 1, 7)
    site = AttentionScoreSite(scores, torch.arange(7)[None] < 5)
    differences = scores[0, :5, None] - scores[0, :5]
    weights = gradient[0, :5, None] * differences  # The loss's gradient with respect to each A[t, k].
    torch.testing.assert_close(site.project_gradient(gradient)[0, :5], (weights * differences).sum(dim=1))


def test_word_projection_uses_ten_nearest_neighbors():
    torch.manual_seed(0)
    table, gradient, word_ids = torch.randn(40, 16), torch.randn(5, 16), torch.tensor([3, 9, 3, 20, 31])
    site = WordEmbeddingSite(
        table[word_ids], torch.tensor([0, 0, 0, 1, 1]), word_ids, table.__getitem__, torch.arange(40)
    )
    standardized = table / table[word_ids].std(dim=0, correction=0)
    for word_id, word_gradient, actual in zip(word_ids, gradient, site.project_gradient(gradient), strict=True):
        directions = standardized - standardized[word_id]
        directions = normalize(directions[directions.norm(dim=1).argsort()[1:11]], dim=1)
        torch.testing.assert_close(actual, directions @ word_gradient @ directions, atol=1e-4, rtol=0)


def test_word_ids_match_neighbor_vocabulary():
    case = NetworkCase()
    first_words = [text.split()[0] for text in make_reviews(ROW_COUNT)["text"]]
    text = case.batch.texts[0]
    word_ids = text.word_ids[text.cell_lengths.cumsum(0) - text.cell_lengths]
    assert word_ids.tolist() == [case.preprocessor.common_word_ids.get(word, 0) for word in first_words]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.sampled_from([1e-25, 1.0, 1e10]))
def test_normalized_shift_has_unit_norm_in_nonempty_rows(lengths, scale):
    mask = torch.arange(5) < torch.tensor(lengths)[:, None]
    expected, row_indices = [float(length > 0) for length in lengths], mask.nonzero()[:, 0]
    shift = scale * torch.linspace(1, 2, mask.numel()).view(mask.shape)
    assert AttentionScoreSite(shift, mask).normalize_shift(shift).norm(dim=1).tolist() == pytest.approx(expected)
    vectors = shift[mask][:, None].repeat(1, 3)
    squares = (
        WordEmbeddingSite(vectors, row_indices, row_indices, None, row_indices)
        .normalize_shift(vectors)
        .square()
        .sum(dim=1)
    )
    assert torch.zeros(len(lengths)).index_add(0, row_indices, squares).tolist() == pytest.approx(expected)


def test_backbone_encodes_last_word_beyond_token_limit(tiny_text_backbone):
    table = pl.DataFrame({"text": ["zq9x7k2j4w " * 90 + last for last in ("sale", "boots")]})
    roles, backend = ColumnRoles(text="text"), load_backend()
    frozen, tuned = (
        Preprocessor.fit(table, roles, str(tiny_text_backbone), backend, ModelConfig.from_options(fine_tune=fine_tune))
        for fine_tune in (False, True)
    )
    texts = [
        build_batch(preprocessor.encode(table, backend), np.arange(2), CPU).texts[0] for preprocessor in (frozen, tuned)
    ]
    assert (texts[0].word_states[90] - texts[0].word_states[-1]).abs().mean() > 0.1
    assert (FineTunedBackbone(tuned).eval()(texts[1]) - texts[0].word_states).abs().mean() < 0.03
