"""Encode categorical and numeric fields as one vector, which is zero for the average row."""

import torch
from torch import Tensor, nn

from adwhy.nn.batches import Batch
from adwhy.preprocessing.fields import CategoricalEncoder
from adwhy.preprocessing.preprocessor import Preprocessor

_MAX_EMBEDDING_SIZE = 16


class CategoryEmbedding(nn.Module):
    """An embedding centered on the training mean, so that an unknown value maps to the average."""

    frequencies: Tensor

    def __init__(self, encoder: CategoricalEncoder) -> None:
        super().__init__()
        value_count = len(encoder.frequencies)
        self.output_size = max(1, min(value_count, _MAX_EMBEDDING_SIZE))
        shape = (value_count, self.output_size)
        # One-hot initialization where the size allows it, else small random values.
        self.weight = nn.Parameter(torch.eye(*shape) if value_count <= self.output_size else 0.05 * torch.randn(shape))
        self.register_buffer("frequencies", torch.tensor(list(encoder.frequencies.values())), persistent=False)

    def forward(self, category_ids: Tensor) -> Tensor:
        """Map (row_count,) to (row_count, output_size)."""
        centered = self.weight - self.frequencies @ self.weight
        return nn.functional.embedding(category_ids, nn.functional.pad(centered, (0, 0, 1, 0)))


class FieldEncoder(nn.Module):
    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__()
        embeddings = [CategoryEmbedding(encoder) for encoder in preprocessor.categorical_encoders]
        self.category_embeddings = nn.ModuleList(embeddings)
        self.output_size = sum(embedding.output_size for embedding in embeddings) + preprocessor.numeric_feature_count

    def forward(self, batch: Batch) -> Tensor:
        """Return shape (row_count, output_size)."""
        vectors = (embedding(batch.category_ids[:, index]) for index, embedding in enumerate(self.category_embeddings))
        return torch.cat([*vectors, batch.numeric_features], dim=1)
