"""A pretrained text backbone whose layers are fine-tuned."""

import copy
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from adwhy.nn.batches import TextBatch
from adwhy.nn.devices import resolve_backbone_dtype
from adwhy.nn.perturbation_sites import WordEmbeddingSite
from adwhy.nn.pretrained.text_network import get_shared_transformer, pool_word_states
from adwhy.nn.replay import visit_site
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.preprocessing.window_tokenizer import get_shared_tokenizer

_CHUNK_WINDOW_COUNT = 16
_CHECKPOINTING_TOKEN_THRESHOLD = 4096
"""Above this, activations are recomputed in the backward pass, so that long documents fit in memory."""


class _TokenTensors(NamedTuple):
    """See `TokenBatch`."""

    ids: Tensor
    mask: Tensor
    pooling_weights: Tensor


class FineTunedBackbone(nn.Module):
    """The token embeddings stay frozen and are not saved: they are most of the weights, and few are ever used."""

    learning_rate = 5e-5
    frequent_token_ids: Tensor

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__()
        assert preprocessor.backbone
        self._source, self._state_size = preprocessor.backbone, preprocessor.state_size
        transformer = get_shared_transformer(self._source, torch.device("cpu"))
        self.layers = copy.deepcopy(transformer, {id(transformer.get_input_embeddings()): nn.Identity()}).float()
        common_tokens = get_shared_tokenizer(self._source).build_token_batch(
            [(f" {word}",) for word in ("a", *preprocessor.common_word_ids)]
        )
        frequent_token_ids = torch.from_numpy(common_tokens.ids[common_tokens.pooling_weights[:, 0] > 0]).unique()
        self.register_buffer("frequent_token_ids", frequent_token_ids, persistent=False)

    @torch.no_grad()
    def _embed_tokens(self, token_ids: Tensor) -> Tensor:
        vectors: Tensor = get_shared_transformer(self._source, token_ids.device).get_input_embeddings()(token_ids)
        return vectors.float()

    def forward(self, text: TextBatch) -> Tensor:
        """Return shape (word_count, state_size)."""
        device = text.mask.device
        tokenizer = get_shared_tokenizer(self._source)
        if not text.windows:
            return torch.zeros(0, self._state_size, device=device)
        windows = list(tokenizer.split_long_windows(text.windows))
        tokens = _TokenTensors(*(torch.from_numpy(array).to(device) for array in tokenizer.build_token_batch(windows)))
        overlaps = (tokens.pooling_weights > 0).float()
        word_mask = torch.arange(overlaps.shape[1]) < torch.tensor(list(map(len, windows)))[:, None]
        word_mask = word_mask.to(device)
        vectors = self._embed_tokens(tokens.ids)
        if text.input_scales is not None:
            attenuations = overlaps.new_zeros(word_mask.shape).masked_scatter(word_mask, 1 - text.input_scales)
            vectors = vectors * (
                1 - overlaps.mT @ attenuations[..., None] / overlaps.sum(dim=1)[..., None].clamp(min=1)
            )
        row_indices = text.row_indices[word_mask.sum(dim=1).cumsum(dim=0) - 1, None].expand_as(tokens.ids)
        token_mask = overlaps.any(dim=1)
        site = WordEmbeddingSite(
            vectors[token_mask],
            row_indices[token_mask],
            tokens.ids[token_mask],
            self._embed_tokens,
            self.frequent_token_ids,
        )
        return self._compute_word_states(vectors.index_put((token_mask,), visit_site(site)), tokens)[word_mask]

    def _compute_word_states(self, token_embeddings: Tensor, tokens: _TokenTensors) -> Tensor:
        """Return shape (window_count, word_count, state_size). Windows of similar length are encoded together."""
        lengths, order = tokens.mask.sum(dim=1).sort(descending=True, stable=True)
        uses_checkpointing = torch.is_grad_enabled() and int(lengths.sum()) > _CHECKPOINTING_TOKEN_THRESHOLD
        encode = (
            partial(checkpoint, self._encode_chunk, use_reentrant=False) if uses_checkpointing else self._encode_chunk
        )
        states = [
            encode(
                token_embeddings[indices, :length],
                tokens.mask[indices, :length],
                tokens.pooling_weights[indices, :, :length],
            )
            for indices, length in zip(
                order.split(_CHUNK_WINDOW_COUNT), lengths[::_CHUNK_WINDOW_COUNT].tolist(), strict=True
            )
        ]
        return torch.cat(states)[order.argsort()]

    def _encode_chunk(self, token_embeddings: Tensor, mask: Tensor, pooling_weights: Tensor) -> Tensor:
        # Predictions are made in full precision, so that no text's score depends on its batch.
        uses_bfloat16 = self.training and resolve_backbone_dtype(token_embeddings.device) == torch.bfloat16
        with torch.autocast(token_embeddings.device.type, torch.bfloat16, enabled=uses_bfloat16):
            hidden_states = self.layers(
                inputs_embeds=token_embeddings, attention_mask=mask, output_hidden_states=True
            ).hidden_states
        return pool_word_states(hidden_states, pooling_weights)
