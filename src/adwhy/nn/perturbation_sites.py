"""The tensors at which a network can be perturbed, each with its own norm and interpretable directions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from adwhy.nn.devices import resolve_loss_dtype

_NEIGHBOR_COUNT = 10
_MIN_NORM = 1e-30


@dataclass(frozen=True)
class PerturbationSite(ABC):
    """Every shift and gradient has the shape of `values`."""

    values: Tensor

    @abstractmethod
    def apply_shift(self, shift: Tensor) -> Tensor: ...

    @abstractmethod
    def normalize_shift(self, shift: Tensor) -> Tensor:
        """Scale each row to unit norm, ignoring padding. A row of zeros stays zero."""

    @abstractmethod
    def project_gradient(self, gradient: Tensor) -> Tensor:
        """Return `B @ B.T @ gradient`, where the columns of B are the site's interpretable directions."""


@dataclass(frozen=True)
class AttentionScoreSite(PerturbationSite):
    """Attention scores before the softmax, shape (row_count, position_count)."""

    mask: Tensor

    def apply_shift(self, shift: Tensor) -> Tensor:
        return self.values + shift

    def normalize_shift(self, shift: Tensor) -> Tensor:
        shift = shift * self.mask
        # The gradient of a row that is predicted well is so small that its square would underflow.
        return normalize(shift / shift.abs().amax(dim=1, keepdim=True).clamp(min=_MIN_NORM), dim=1)

    def project_gradient(self, gradient: Tensor) -> Tensor:
        """A word's directions are its score's differences from the other scores, so outliers shift most."""
        scores, count = self.values.detach().masked_fill(~self.mask, 0), self.mask.sum(dim=1, keepdim=True).clamp(min=1)
        squares = (scores - scores.sum(dim=1, keepdim=True) / count) ** 2 * self.mask
        return gradient * (count * squares + squares.sum(dim=1, keepdim=True))


@dataclass(frozen=True)
class WordEmbeddingSite(PerturbationSite):
    """The packed word embeddings of a batch, shape (word_count, embedding_size).

    A shift is in units of each dimension's standard deviation, which stays in the autograd graph. As with
    standardized embeddings, the network therefore gains nothing by scaling them up.
    """

    row_indices: Tensor
    """(word_count,): the row index of each word."""
    word_ids: Tensor
    """(word_count,): the vocabulary ID of each word."""
    lookup_embeddings: Callable[[Tensor], Tensor]
    """Maps vocabulary IDs to embeddings."""
    candidate_ids: Tensor
    """The vocabulary IDs that are searched for nearest neighbors."""

    @cached_property
    def _std(self) -> Tensor:
        centered = self.values - self.values.sum(dim=0) / max(len(self.values), 1)
        return (centered.square().sum(dim=0) / max(len(self.values), 1) + 1e-12).sqrt()

    def apply_shift(self, shift: Tensor) -> Tensor:
        return self.values + self._std * shift

    def normalize_shift(self, shift: Tensor) -> Tensor:
        squares = shift.to(resolve_loss_dtype(shift.device)).square().sum(dim=1)
        norms = torch.bincount(self.row_indices, squares).sqrt().clamp(min=_MIN_NORM)
        return shift / norms[self.row_indices, None].to(shift)

    def project_gradient(self, gradient: Tensor) -> Tensor:
        """A word's directions point to its nearest neighbors, so a shift resembles a word substitution."""
        return ((self._neighbor_directions @ gradient[..., None]).mT @ self._neighbor_directions)[:, 0]

    @cached_property
    @torch.no_grad()
    def _neighbor_directions(self) -> Tensor:
        """Unit vectors, shape (word_count, neighbor_count, embedding_size)."""
        unique_ids, inverse_indices = self.word_ids.unique(return_inverse=True)
        embeddings, candidates = (self.lookup_embeddings(ids) / self._std for ids in (unique_ids, self.candidate_ids))
        similarities = torch.addmm(candidates.square().sum(dim=1), embeddings, candidates.T, beta=-0.5)
        similarities.masked_fill_(unique_ids[:, None] == self.candidate_ids, -torch.inf)
        neighbor_indices = similarities.topk(min(_NEIGHBOR_COUNT, len(candidates)), dim=1, sorted=False).indices
        return normalize(candidates[neighbor_indices] - embeddings[:, None], dim=2)[inverse_indices]
