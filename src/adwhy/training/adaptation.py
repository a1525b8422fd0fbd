"""Adapt a backbone to unlabeled text by masked language modeling, with PMI-Masking and SenseBERT's supersenses."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message, log_warning
from adwhy.core.model_config import AdaptationConfig
from adwhy.nn.devices import use_seed
from adwhy.nn.pretrained.adapters import attach_updates, serialize_updates
from adwhy.nn.pretrained.loading import load_pretrained_network
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.masking import find_collocations, sample_masked_words
from adwhy.preprocessing.phrases import Ngram
from adwhy.preprocessing.pretrained import AdaptedSource, PretrainedSource
from adwhy.preprocessing.tokenization import split_words
from adwhy.preprocessing.window_tokenizer import get_shared_tokenizer
from adwhy.preprocessing.windows import Window, split_windows
from adwhy.preprocessing.wordnet import SUPERSENSE_COUNT, WordNet, find_wordnet_directory, read_wordnet
from adwhy.training.optimizers import AdamW

_BATCH_SIZE, _BATCHES_PER_BUCKET = 16, 16
_MAX_EPOCH_COUNT, _MAX_TEXT_COUNT = 4, 50_000
_HEAD_LEARNING_RATE, _UPDATE_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 5e-4, 0.01
_WARMUP_FRACTION = 0.15
"""At first only the heads train: a sentence encoder has no language model head, and a random one would damage it."""
_MASK_TOKEN_FRACTION, _RANDOM_TOKEN_FRACTION = 0.8, 0.1
_MASK_TOKENS = ("<mask>", "[MASK]")


def compute_supersense_loss(logits: Tensor, is_allowed: Tensor) -> Tensor:
    """Return the mean of `-log sum_A p(s) - mean_A log p(s)` over the rows that allow a sense, where A is that set.

    The second term keeps one sense from taking all of the probability. Both tensors have shape (count, sense_count).
    """
    has_sense = is_allowed.any(dim=1)
    log_probabilities, is_allowed = logits[has_sense].log_softmax(dim=1), is_allowed[has_sense]
    allowed_mass = log_probabilities.masked_fill(~is_allowed, -torch.inf).logsumexp(dim=1)
    allowed_mean = (log_probabilities * is_allowed).sum(dim=1) / is_allowed.sum(dim=1)
    return -(allowed_mass + allowed_mean).sum() / max(len(is_allowed), 1)


class _MaskedModel(nn.Module):
    """Predicts only the masked positions, and only the tokens that the texts have, which is most of the saving."""

    def __init__(self, source: PretrainedSource, token_ids: Tensor) -> None:
        from transformers import AutoModelForMaskedLM

        super().__init__()
        self.transformer = load_pretrained_network(
            source, torch.device("cpu"), torch.float32, TEXT_ERROR_HINT, model_class=AutoModelForMaskedLM
        )
        full_decoder, embeddings = self.transformer.get_output_embeddings(), self.transformer.get_input_embeddings()
        decoder = nn.Linear(full_decoder.in_features, len(token_ids))
        decoder.weight.data = full_decoder.weight.data[token_ids]
        decoder.bias.data = (
            torch.zeros(len(token_ids)) if full_decoder.bias is None else full_decoder.bias.data[token_ids]
        )
        self.transformer.set_output_embeddings(decoder)
        self.supersense_head = nn.Linear(self.transformer.config.hidden_size, SUPERSENSE_COUNT)
        for frozen in (self.transformer.base_model, embeddings, decoder.weight):
            frozen.requires_grad_(False)
        self.transformer.base_model.register_forward_hook(self._select_masked_states)
        self._is_masked, self._masked_states = torch.zeros(0), torch.zeros(0)

    def _select_masked_states(self, _module: nn.Module, _inputs: Any, output: Any) -> None:
        self._masked_states = output.last_hidden_state = output.last_hidden_state[self._is_masked]

    def forward(self, ids: Tensor, attention_mask: Tensor, is_masked: Tensor) -> tuple[Tensor, Tensor]:
        """Return the token logits and the supersense logits of the masked positions."""
        self._is_masked = is_masked
        logits = self.transformer(input_ids=ids, attention_mask=attention_mask).logits
        return logits, self.supersense_head(self._masked_states)


def load_wordnet(config: AdaptationConfig) -> WordNet | None:
    """Return None if the supersense objective is off, or with a warning if WordNet is not installed."""
    directory = (config.wordnet or find_wordnet_directory()) if config.supersenses else None
    if config.supersenses and directory is None:
        log_warning(Message("training.wordnet_missing"))
    return read_wordnet(directory) if directory else None


def _find_mask_id(source: PretrainedSource) -> int:
    tokenizer = source.load_tokenizer(TEXT_ERROR_HINT)
    for token in _MASK_TOKENS:
        if (mask_id := tokenizer.token_to_id(token)) is not None:
            return int(mask_id)
    raise InputError(Message("training.backbone_without_mask_token", name=source.name))


def _iterate_batches(windows: Sequence[Window], rng: np.random.Generator) -> Iterator[list[Window]]:
    """Yield shuffled batches of windows with similar lengths, which need little padding."""
    for _ in range(_MAX_EPOCH_COUNT):
        order, bucket_size = rng.permutation(len(windows)).tolist(), _BATCH_SIZE * _BATCHES_PER_BUCKET
        for start in range(0, len(order), bucket_size):
            bucket = sorted((windows[index] for index in order[start : start + bucket_size]), key=len)
            for offset in rng.permutation(range(0, len(bucket), _BATCH_SIZE)):
                yield bucket[offset : offset + _BATCH_SIZE]


def _strip_words(window: Window) -> Ngram:
    return tuple(word.strip() for word in window)


def adapt_backbone(
    source: PretrainedSource, texts: Sequence[str], config: AdaptationConfig, seed: int, device: torch.device
) -> AdaptedSource:
    """Train low-rank updates on the distinct `texts`. No outcome is read."""
    rng, tokenizer, wordnet = np.random.default_rng(seed), get_shared_tokenizer(source), load_wordnet(config)
    mask_id, distinct_texts = _find_mask_id(source), list(dict.fromkeys(texts))
    sample = distinct_texts[:: 1 + len(distinct_texts) // _MAX_TEXT_COUNT]
    windows = list(
        tokenizer.split_long_windows([window for text in sample for window in split_windows(split_words(text))])
    )
    if not windows:
        raise InputError(Message("training.adaptation_without_text"))
    collocations = find_collocations(list(map(_strip_words, windows))) if config.masking == "pmi" else set()
    token_ids = np.unique([token_id for tokens in tokenizer.tokenize_windows(windows) for token_id in tokens.ids])
    batches = list(islice(_iterate_batches(windows, rng), config.adapt_steps))

    def compute_loss(batch: list[Window]) -> Tensor:
        ids, attention_mask, pooling_weights = tokenizer.build_token_batch(batch)
        words_by_row, word_indices = list(map(_strip_words, batch)), pooling_weights.argmax(axis=1)
        is_masked_word, word_draws = sample_masked_words(words_by_row, collocations, rng)
        draws = np.take_along_axis(word_draws, word_indices, axis=1)
        # Special tokens belong to no word.
        is_masked = np.take_along_axis(is_masked_word, word_indices, axis=1) & pooling_weights.any(axis=1)
        replacements = np.where(draws < _MASK_TOKEN_FRACTION, mask_id, rng.choice(token_ids, ids.shape))
        inputs = np.where(is_masked & (draws < _MASK_TOKEN_FRACTION + _RANDOM_TOKEN_FRACTION), replacements, ids)
        is_allowed = np.zeros((is_masked.sum(), SUPERSENSE_COUNT), dtype=bool)
        for senses, (row, position) in zip(is_allowed, np.argwhere(is_masked), strict=True):
            word = words_by_row[row][word_indices[row, position]]
            senses[list(wordnet.find_supersenses(word) if wordnet else ())] = True
        arrays = (inputs, attention_mask, is_masked, np.searchsorted(token_ids, ids[is_masked]), is_allowed)
        *model_inputs, targets, allowed_senses = (torch.from_numpy(array).to(device) for array in arrays)
        token_logits, supersense_logits = model(*model_inputs)
        token_loss = nn.functional.cross_entropy(token_logits, targets, reduction="sum") / max(len(targets), 1)
        return token_loss + compute_supersense_loss(supersense_logits, allowed_senses)

    with (
        use_seed(seed, device),
        progress.track_progress(Message("training.progress_adapting"), len(batches)) as advance,
    ):
        model = _MaskedModel(source, torch.from_numpy(token_ids)).to(device)
        updates = attach_updates(model.transformer.base_model)
        update_modules = nn.ModuleList(updates.values()).to(device)
        head_parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizers = (
            AdamW(head_parameters, _HEAD_LEARNING_RATE, _WEIGHT_DECAY),
            AdamW(list(update_modules.parameters()), _UPDATE_LEARNING_RATE, _WEIGHT_DECAY),
        )
        for step, batch in enumerate(batches):
            is_warm = step >= _WARMUP_FRACTION * len(batches)
            update_modules.requires_grad_(is_warm).zero_grad()
            model.zero_grad()
            compute_loss(batch).backward()
            for optimizer in optimizers[: 1 + is_warm]:
                optimizer.step()
            advance(1)
    return AdaptedSource(name=source.name, version=source.version, adapter=serialize_updates(updates))
