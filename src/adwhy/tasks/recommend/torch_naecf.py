"""NAECF (Li et al., WSDM 2021): text CNNs of a user's and an item's reviews, each with a reconstruction loss."""

import numpy as np
import torch
from scipy import linalg
from torch import Tensor, nn
from torch.nn import functional

from adwhy.core.messages import Message
from adwhy.core.progress import track_progress
from adwhy.nn.devices import use_seed
from adwhy.stats.arrays import Floats, Ints
from adwhy.tasks.recommend.item_graph import normalize_rows
from adwhy.tasks.recommend.ratings import RatingModel, Ratings
from adwhy.tasks.recommend.terms import build_tfidf_matrix, index_terms
from adwhy.training.optimizers import AdamW

_REVIEW_LENGTH, _WORD_SIZE, _FILTER_COUNT, _KERNEL_SIZE, _CODE_SIZE = 48, 24, 16, 3, 8
_BATCH_SIZE, _MAX_EPOCH_COUNT, _MAX_EPOCHS_WITHOUT_IMPROVEMENT = 256, 12, 3
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.1
_MIN_BATCH_COUNT, _POOLING_SHRINKAGE = 8, 2.0


class _ReviewAutoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(_WORD_SIZE, _FILTER_COUNT, _KERNEL_SIZE, padding=1)
        self.encoder, self.decoder = nn.Linear(_FILTER_COUNT, _CODE_SIZE), nn.Linear(_CODE_SIZE, _FILTER_COUNT)
        self.deconvolution = nn.ConvTranspose1d(_FILTER_COUNT, _WORD_SIZE, _KERNEL_SIZE, padding=1)

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Map word vectors, shape (reviews, size, length), to codes and to each filter's strongest position."""
        activations, positions = self.convolution(words).max(dim=2)
        return self.encoder(activations.relu()).tanh() * words.flatten(1).any(dim=1)[:, None], positions

    def compute_reconstruction_loss(self, words: Tensor, codes: Tensor, positions: Tensor) -> Tensor:
        """Return ((1 - cosine) / 2)² between each review and its reconstruction."""
        unpooled = words.new_zeros(len(words), _FILTER_COUNT, words.shape[2])
        unpooled = unpooled.scatter(2, positions[:, :, None], self.decoder(codes)[:, :, None])
        return ((1 - functional.cosine_similarity(self.deconvolution(unpooled).flatten(1), words.flatten(1))) / 2) ** 2


class _Naecf(nn.Module):
    """Side 0 is the users and side 1 the items. A user's code is the shrunk mean of its reviews' codes."""

    def __init__(self, ratings: Ratings) -> None:
        super().__init__()
        self.towers = [_ReviewAutoencoder(), _ReviewAutoencoder()]
        self.user_tower, self.item_tower = self.towers
        self.output_weights = nn.Parameter(torch.zeros(3, _CODE_SIZE))
        self.word_vectors, self.word_indices = _embed_reviews(ratings.reviews)
        self.groups = [torch.tensor(groups) for groups, _ in ratings.sides]
        self.group_counts = [count for _, count in ratings.sides]

    def get_words(self, rows: Tensor) -> Tensor:
        return functional.embedding(self.word_indices[rows], self.word_vectors).transpose(1, 2)

    def pool_codes(self, side: int, rows: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the code of each user or item, and each row's version of it without the row's own review."""
        groups, count = self.groups[side][rows], self.group_counts[side]
        sums = codes.new_zeros(count, _CODE_SIZE).index_add(0, groups, codes)
        sizes = torch.bincount(groups, minlength=count)[:, None] + _POOLING_SHRINKAGE
        return sums / sizes, (sums.index_select(0, groups) - codes) / (sizes[groups] - 1)

    @torch.no_grad()
    def encode_side(self, side: int, rows: Tensor) -> tuple[Tensor, Tensor]:
        codes = torch.cat([self.towers[side](self.get_words(batch))[0] for batch in rows.split(_BATCH_SIZE)])
        return self.pool_codes(side, rows, codes)

    def forward(self, user_codes: Tensor, item_codes: Tensor) -> Tensor:
        terms = torch.stack([user_codes, item_codes, user_codes * item_codes], dim=1)
        return (terms * self.output_weights).sum(dim=(1, 2))


def fit_naecf(
    ratings: Ratings, base_model: RatingModel, residuals: Floats, seed: int, reconstruction_weight: float = 1.0
) -> RatingModel:
    """Add to `base_model` a network that learns its residuals, stopped early on each user's last rating."""
    is_validation, scale = ratings.find_last_ratings(), float(np.ptp(ratings.values)) or 1.0
    rows, validation_rows = (torch.from_numpy(np.flatnonzero(mask)) for mask in (~is_validation, is_validation))
    targets, rng = torch.tensor(residuals / scale, dtype=torch.float32), np.random.default_rng(seed)
    with use_seed(seed), track_progress(Message("recommend.training_naecf"), _MAX_EPOCH_COUNT) as advance:
        network = _Naecf(ratings)
        optimizer = AdamW(list(network.parameters()), _LEARNING_RATE, _WEIGHT_DECAY)
        losses, states = [], []
        for epoch in range(_MAX_EPOCH_COUNT + 1):
            encodings = [network.encode_side(side, rows) for side in (0, 1)]
            codes = (encodings[side][0][network.groups[side][validation_rows]] for side in (0, 1))
            losses.append(float((network(*codes).detach() - targets[validation_rows]).square().sum()))
            states.append({name: tensor.clone() for name, tensor in network.state_dict().items()})
            if epoch in (_MAX_EPOCH_COUNT, np.argmin(losses) + _MAX_EPOCHS_WITHOUT_IMPROVEMENT):
                break
            # A batch holds whole users or whole items, and reads the other side's codes from the epoch's start.
            batches = [
                (side, batch) for side in (0, 1) for batch in _group_rows(network.groups[side][rows].numpy(), rng)
            ]
            for index in rng.permutation(len(batches)):
                side, batch = batches[index]
                network.zero_grad()
                other_codes = encodings[1 - side][1][batch]
                _compute_loss(network, side, rows[batch], other_codes, targets, reconstruction_weight).backward()
                optimizer.step()
            advance(1)
    network.load_state_dict(states[int(np.argmin(losses))])
    user_codes, item_codes = (network.encode_side(side, torch.arange(len(targets)))[0].numpy() for side in (0, 1))
    user_weights, item_weights, product_weights = scale * network.output_weights.detach().numpy()
    user_vectors = np.hstack([base_model.user_vectors, user_codes * product_weights])
    item_vectors = np.hstack([base_model.item_vectors, item_codes])
    user_vectors[:, 0] += user_codes @ user_weights
    item_vectors[:, 1] += item_codes @ item_weights
    return RatingModel(user_vectors, item_vectors, base_model.bounds)


def _compute_loss(
    network: _Naecf, side: int, rows: Tensor, other_codes: Tensor, targets: Tensor, reconstruction_weight: float
) -> Tensor:
    words, tower, groups = network.get_words(rows), network.towers[side], network.groups[side][rows]
    review_codes, positions = tower(words)
    codes = network.pool_codes(side, rows, review_codes)[1]
    errors = (network(other_codes, codes) if side else network(codes, other_codes)) - targets[rows]
    # Dividing by the review count gives every user and item the same weight, however active.
    reconstruction = tower.compute_reconstruction_loss(words, review_codes, positions) / torch.bincount(groups)[groups]
    loss: Tensor = (errors.square() + reconstruction_weight * reconstruction).mean()
    return loss


def _group_rows(groups: Ints, rng: np.random.Generator) -> list[Tensor]:
    """Split the row indices into batches of up to about `_BATCH_SIZE` that each hold whole groups."""
    batch_ids = (rng.permutation(groups.max() + 1) % max(len(groups) // _BATCH_SIZE, _MIN_BATCH_COUNT))[groups]
    order = np.argsort(batch_ids, kind="stable")
    return list(map(torch.from_numpy, np.split(order, np.flatnonzero(np.diff(batch_ids[order])) + 1)))


def _embed_reviews(reviews: list[list[str]]) -> tuple[Tensor, Tensor]:
    """Return latent semantic word vectors, of which the last is zero, and each review's padded word indices."""
    documents = index_terms(reviews)
    matrix = build_tfidf_matrix(documents)
    vectors = np.random.default_rng(0).standard_normal((matrix.shape[1], _WORD_SIZE), dtype=np.float32)
    for _ in range(4):
        vectors = linalg.qr(matrix.T @ (matrix @ vectors), mode="economic")[0]
    vectors = np.pad(normalize_rows(vectors) * _WORD_SIZE**0.5, ((0, 1), (0, _WORD_SIZE - vectors.shape[1])))
    indices = np.full((len(documents), min(_REVIEW_LENGTH, max(map(len, documents)))), len(vectors) - 1)
    for row, document in zip(indices, documents, strict=True):
        row[: len(document)] = document[:_REVIEW_LENGTH]
    return torch.from_numpy(vectors), torch.from_numpy(indices)
