"""Fill gaps between fixed tokens by a diverse beam search, and rank the results by how well they join (as HAIM does).

A rewrite branches off its draft at any word and joins it again a few words later, so it costs a few tokens.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.models.decoder import Decoder, TokenTree
from adwhy.stats.arrays import Floats

_JOIN_TOKEN_COUNT = 4
"""The leading tokens of a segment that show whether it follows the gap grammatically."""
_MIN_FIRST_LOG_PROBABILITY, _MIN_FREE_LOG_PROBABILITY = -8.0, -4.5
"""The first free token competes with the draft's own, which takes nearly all of the probability."""
_FIRST_TOKEN_WEIGHT = 0.5
_SIBLING_PENALTY, _NOISE_SCALE = 0.5, 0.2
_MIN_CONTRAST, _MAX_CONTRAST = 1.0, 3.0
_MIN_WIDTH = 6

TokenIds = tuple[int, ...]


class Prompt(NamedTuple):
    tree: TokenTree
    """Its instruction, which many requests share."""
    unread_ids: TokenIds


class Segment(NamedTuple):
    """Alternative fixed tokens, and the number of free tokens that may precede them."""

    alternatives: Sequence[TokenIds]
    min_gap: int
    max_gap: int


class Branch(NamedTuple):
    prefix_length: int
    """The number of the trunk's tokens that it starts with. Its next token differs from the trunk's."""
    segments: Sequence[Segment]


@dataclass(frozen=True)
class _Hypothesis:
    ids: TokenIds
    segments: Sequence[Segment]
    """Those that are still missing."""
    node: int
    """The tree's node of the last token that was read."""
    unread_ids: TokenIds = ()
    gap: int = 0
    free_token_count: int = 0
    free_score: float = 0.0
    join_score: float = 0.0

    @property
    def final_score(self) -> float:
        return self.free_score / math.sqrt(max(self.free_token_count, 1)) + self.join_score


@dataclass(frozen=True)
class BeamSearch:
    decoder: Decoder
    is_allowed: Callable[[int], bool]
    """Whether a token may be a free one."""
    width: int
    min_join_score: float
    """The lowest log-probability of the leading tokens of a segment."""
    rng: np.random.Generator

    def _read_trunk(self, prompt: Prompt, trunk: TokenIds, branches: Sequence[Branch]) -> tuple[TokenTree, Floats]:
        """Also return the log-probabilities of each branch's first token."""
        ids, output_indices = prompt.unread_ids + trunk, [len(prompt.unread_ids) - 1 + length for length, _ in branches]
        tree, logits = prompt.tree.add_tokens(
            self.decoder, ids, prompt.tree.list_chain_parents(len(ids)), output_indices
        )
        return tree, log_softmax(logits, axis=1)

    def find_texts(
        self, prompt: Prompt, contrast_prompt: Prompt | None, trunk: TokenIds, branches: Sequence[Branch]
    ) -> list[tuple[TokenIds, float]]:
        """Return responses to `prompt` with their scores, the best first.

        A branch starts only with a token that `prompt` makes more likely than `contrast_prompt` does.
        """
        tree, first_log_probabilities = self._read_trunk(prompt, trunk, branches)
        last_prompt_node = tree.node_count - len(trunk) - 1
        if contrast_prompt:
            contrast = first_log_probabilities - self._read_trunk(contrast_prompt, trunk, branches)[1]
            first_log_probabilities += np.where(contrast > _MIN_CONTRAST, np.minimum(contrast, _MAX_CONTRAST), -np.inf)
        beam = []
        for (length, segments), log_probabilities in zip(branches, first_log_probabilities, strict=True):
            log_probabilities[list(trunk[length : length + 1])] = -np.inf
            beam.append((_Hypothesis(trunk[:length], segments, last_prompt_node + length), log_probabilities))
        results: list[_Hypothesis] = []
        step_count = max(sum(segment.max_gap + 1 for segment in branch.segments) for branch in branches)
        with progress.track_progress(Message("write.progress_generating"), step_count) as advance:
            for step in range(step_count):
                children = [child for entry in beam for child in self._iterate_children(*entry)]
                if not children:
                    break
                tree, entries = self._read_tokens(tree, self._prune_children(children, step))
                beam = [entry for entry in entries if entry[0].segments]
                results += (hypothesis for hypothesis, _ in entries if not hypothesis.segments)
                advance(1)
        return sorted(((result.ids, result.final_score) for result in results), key=lambda pair: -pair[1])

    def _iterate_children(self, parent: _Hypothesis, log_probabilities: Floats) -> Iterator[_Hypothesis]:
        segment, *later_segments = parent.segments
        is_first = not parent.free_token_count
        weight = _FIRST_TOKEN_WEIGHT if is_first else 1
        for ids in segment.alternatives if parent.gap >= segment.min_gap else ():
            if (score := weight * float(log_probabilities[ids[0]])) > self.min_join_score:
                yield replace(
                    parent,
                    ids=parent.ids + ids,
                    segments=later_segments,
                    unread_ids=ids if later_segments else ids[:_JOIN_TOKEN_COUNT],
                    gap=0,
                    join_score=parent.join_score + score,
                )
        if parent.gap == segment.max_gap:
            return
        join_ids = {ids[0] for ids in segment.alternatives} if parent.gap >= segment.min_gap else set()
        candidates = np.flatnonzero(
            log_probabilities > (_MIN_FIRST_LOG_PROBABILITY if is_first else _MIN_FREE_LOG_PROBABILITY)
        )
        candidates = candidates[np.argsort(-log_probabilities[candidates])].tolist()
        for rank, token_id in enumerate(filter(self.is_allowed, (id_ for id_ in candidates if id_ not in join_ids))):
            score = weight * float(log_probabilities[token_id]) - _SIBLING_PENALTY * rank
            yield replace(
                parent,
                ids=(*parent.ids, token_id),
                unread_ids=(token_id,),
                gap=parent.gap + 1,
                free_token_count=parent.free_token_count + 1,
                free_score=parent.free_score + score + _NOISE_SCALE * self.rng.normal(),
            )

    def _prune_children(self, children: Sequence[_Hypothesis], step: int) -> list[_Hypothesis]:
        """Only children with the same number of missing segments compete, since each segment costs probability."""
        groups = defaultdict(list)
        for child in sorted(children, key=lambda child: -child.final_score):
            groups[len(child.segments)].append(child)
        free_width = max(self.width // (step + 1), _MIN_WIDTH)
        join_width = max(self.width // (step or 4), _MIN_WIDTH // 2)
        return [child for count, group in groups.items() for child in group[: free_width if count else join_width]]

    def _read_tokens(
        self, tree: TokenTree, children: Sequence[_Hypothesis]
    ) -> tuple[TokenTree, list[tuple[_Hypothesis, Floats]]]:
        """Run all unread tokens in one pass, and return the children that join well, with their next distributions."""
        # Nothing follows the last token of a complete text.
        input_ids = [child.unread_ids[: None if child.segments else -1] for child in children]
        bounds, first_node = [0, *accumulate(map(len, input_ids))], tree.node_count
        parent_nodes, log_probabilities = list(tree.list_chain_parents(bounds[-1])), np.zeros((0, 0))
        for child, ids, start in zip(children, input_ids, bounds, strict=False):
            if ids:
                parent_nodes[start] = child.node
        if flat_ids := [token_id for ids in input_ids for token_id in ids]:
            tree, logits = tree.add_tokens(self.decoder, flat_ids, parent_nodes, range(len(flat_ids)))
            log_probabilities = log_softmax(logits, axis=1)
        entries = []
        for child, start, end in zip(children, bounds, bounds[1:], strict=False):
            join_ids = child.unread_ids[1:_JOIN_TOKEN_COUNT]
            score = child.join_score + sum(
                float(log_probabilities[row, id_]) for row, id_ in enumerate(join_ids, start)
            )
            if score > self.min_join_score:
                next_log_probabilities = log_probabilities[end - 1] if child.segments else np.zeros(0)
                entries.append((replace(child, node=first_node + end - 1, join_score=score), next_log_probabilities))
        return tree, entries
