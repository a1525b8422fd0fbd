"""Split strings into a backbone's tokens, without loading more of a large vocabulary than the strings can use."""

import json
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

import polars as pl
from tokenizers import Tokenizer, models

from adwhy.core.cache import get_graph_directory, hash_text
from adwhy.core.errors import InputError
from adwhy.core.files import write_atomically
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource

_MIN_PRUNED_VOCABULARY_SIZE = 50_000
_RESERVED_ID_COUNT = 16
"""The first tokens are always loaded, so that special tokens keep their IDs."""


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]
    """The character span of each token."""


class SubwordTokenizer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        # A Unigram model does not expose its unknown token.
        unknown_tokens = filter(None, (getattr(tokenizer.model, "unk_token", None), "<unk>", "[UNK]"))
        self.unknown_ids = set(map(tokenizer.token_to_id, unknown_tokens))

    def tokenize_texts(self, texts: list[str], *, add_special_tokens: bool = True) -> list[Tokens]:
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=add_special_tokens)
        return [Tokens(encoding.ids, encoding.offsets) for encoding in encodings]


class _PrunedUnigramTokenizer(SubwordTokenizer):
    """Gives the tokens of the whole vocabulary, from a model of only the pieces that are substrings of the texts.

    A multilingual vocabulary of 250,000 pieces takes a second to load, which is most of a short command.
    """

    def __init__(self, serialized: bytes, max_token_count: int) -> None:
        pipeline, table = serialized.split(b"\n", 1)
        vocabulary = pl.read_ipc(table)
        super().__init__(Tokenizer.from_buffer(pipeline))
        self._tokenizer.enable_truncation(max_token_count)
        self._vocabulary, self._unknown_id, self._lock = vocabulary, json.loads(pipeline)["model"]["unk_id"], Lock()
        self._max_piece_length = vocabulary.select(pl.col("piece").str.len_chars().max()).item()

    def tokenize_texts(self, texts: list[str], *, add_special_tokens: bool = True) -> list[Tokens]:
        with self._lock:
            pieces = self._vocabulary.filter(
                pl.col("is_reserved") | pl.col("piece").is_in(self._list_substrings(texts))
            )
            self._tokenizer.model = models.Unigram(pieces.select("piece", "score").rows(), self._unknown_id)
            original_ids = pieces["id"].to_list()
            return [
                Tokens([original_ids[index] for index in ids], offsets)
                for ids, offsets in super().tokenize_texts(texts, add_special_tokens=add_special_tokens)
            ]

    def _list_substrings(self, texts: list[str]) -> list[str]:
        distinct_words = " ".join({word for text in texts for word in text.split(" ")})
        normalized = self._tokenizer.normalizer.normalize_str(f" {distinct_words}")
        words = [word for word, _ in self._tokenizer.pre_tokenizer.pre_tokenize_str(normalized)]
        return list(
            {
                word[start:end]
                for word in words
                for start in range(len(word))
                for end in range(start + 1, min(len(word), start + self._max_piece_length) + 1)
            }
        )


def load_subword_tokenizer(source: PretrainedSource, max_token_count: int) -> SubwordTokenizer:
    """The first load of a large Unigram vocabulary caches it as a table."""
    path = get_graph_directory() / f"{hash_text(f'{source.name} {source.version}')}.vocabulary"
    with suppress(OSError, ValueError, pl.exceptions.PolarsError):
        return _PrunedUnigramTokenizer(path.read_bytes(), max_token_count)
    tokenizer = source.load_tokenizer(TEXT_ERROR_HINT)
    if not (serialized := _serialize_for_pruning(tokenizer)):
        tokenizer.enable_truncation(max_token_count)
        return SubwordTokenizer(tokenizer)
    with suppress(InputError), write_atomically(path) as temporary_path:  # A read-only cache only costs time.
        temporary_path.write_bytes(serialized)
    return _PrunedUnigramTokenizer(serialized, max_token_count)


def _serialize_for_pruning(tokenizer: Tokenizer) -> bytes | None:
    """Return a JSON line of the tokenizer with only its reserved pieces, then the vocabulary in Arrow's format."""
    if not isinstance(tokenizer.model, models.Unigram) or tokenizer.get_vocab_size() < _MIN_PRUNED_VOCABULARY_SIZE:
        return None
    pipeline = json.loads(tokenizer.to_str())
    model = pipeline["model"]
    if (
        max([model["unk_id"] or 0, *tokenizer.encode("").ids]) >= _RESERVED_ID_COUNT
        or model.get("byte_fallback")
        or not (tokenizer.normalizer and tokenizer.pre_tokenizer)
        or len(tokenizer.pre_tokenizer.pre_tokenize_str("a b")) != 2
        or not all(token["special"] for token in pipeline["added_tokens"])
    ):
        return None
    vocabulary = pl.DataFrame(model["vocab"], schema=["piece", "score"], orient="row").with_row_index("id")
    # An unknown character's score derives from the lowest score.
    is_reserved = (pl.col("id") < _RESERVED_ID_COUNT) | (pl.col("id") == pl.col("score").arg_min())
    # Without added tokens, whose IDs would change, a <mask> that a user types is ordinary text.
    pipeline["added_tokens"], model["vocab"] = [], model["vocab"][:_RESERVED_ID_COUNT]
    table = vocabulary.with_columns(is_reserved=is_reserved).write_ipc(None).getvalue()
    return json.dumps(pipeline).encode() + b"\n" + table
