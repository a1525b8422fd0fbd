"""Test whether a changed text still reads well, with a language model that has not seen the draft."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from adwhy.models.decoder import Decoder, TokenTree
from adwhy.stats.arrays import Floats
from adwhy.tasks.write.beam_search import TokenIds

_MAX_SUFFIX_TOKEN_COUNT = 12


class FluencyLoss(NamedTuple):
    """In nats."""

    suffix_loss: float
    """How much less likely the draft's words after the change become. An ungrammatical change makes it large."""
    token_loss: float
    """The negative log-probability of the least likely new token."""


def count_common_tokens(first: Sequence[int], second: Sequence[int]) -> int:
    """Return the length of the common prefix."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def compute_token_log_probabilities(decoder: Decoder, tree: TokenTree, texts: Sequence[TokenIds]) -> list[Floats]:
    """Return the log-probabilities of each text's tokens after the tree's last node, with 0 for the first token.

    A prefix that several texts share is computed once.
    """
    prefixes = dict.fromkeys(ids[:length] for ids in texts for length in range(1, len(ids)))
    index_by_prefix = {prefix: index for index, prefix in enumerate(prefixes)}
    parents = [tree.node_count + index_by_prefix.get(prefix[:-1], -1) for prefix in prefixes]
    _, logits = tree.add_tokens(decoder, [prefix[-1] for prefix in prefixes], parents, range(len(parents)))
    log_probabilities = log_softmax(logits, axis=1)
    return [
        np.array([0, *(log_probabilities[index_by_prefix[ids[:length]], ids[length]] for length in range(1, len(ids)))])
        for ids in texts
    ]


def compute_fluency_losses(
    decoder: Decoder, tree: TokenTree, draft: TokenIds, texts: Sequence[TokenIds]
) -> list[FluencyLoss]:
    """Each of `texts` has one change to `draft`, and all start with the same token."""
    starts = [count_common_tokens(draft, ids) for ids in texts]
    suffix_lengths = [
        count_common_tokens(draft[start:][::-1], ids[start:][::-1]) for ids, start in zip(texts, starts, strict=True)
    ]
    prefixes = [
        ids[: len(ids) - length + _MAX_SUFFIX_TOKEN_COUNT] for ids, length in zip(texts, suffix_lengths, strict=True)
    ]
    draft_scores, *text_scores = compute_token_log_probabilities(decoder, tree, [draft, *prefixes])
    losses = []
    for ids, scores, start, length in zip(texts, text_scores, starts, suffix_lengths, strict=True):
        end = len(ids) - length
        suffix_loss = draft_scores[len(draft) - length :][:_MAX_SUFFIX_TOKEN_COUNT].sum() - scores[end:].sum()
        losses.append(FluencyLoss(float(suffix_loss), -float(scores[start:end].min(initial=0))))
    return losses
