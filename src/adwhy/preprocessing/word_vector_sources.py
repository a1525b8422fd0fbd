"""Read static word vectors from a word2vec file or a model2vec model, or distill them from a backbone."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.preprocessing.backbone_errors import translate_backbone_errors
from adwhy.preprocessing.encoders import EncoderBackend
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import Word, normalize_word, split_words
from adwhy.stats.arrays import Floats

_MAX_UNSEEN_WORD_COUNT = 20_000
_FILE_SUFFIXES = (".vec", ".txt", ".bin", ".gz")
_FASTTEXT_MAGIC_NUMBER = (793712314).to_bytes(4, "little")
_ERROR_HINT = Message("preprocessing.word_vectors_hint")


def load_word_vectors(name: str, training_words: Sequence[str], backend: EncoderBackend) -> dict[str, Floats]:
    """Return the vectors of the normalized `training_words` and of the source's most frequent other words.

    The other words let a model read words that were absent from training. A word that the source lacks is omitted.
    """
    path = Path(name)
    if path.is_file() or (path.suffix in _FILE_SUFFIXES and not path.is_dir()):
        return _read_vector_file(path, training_words)
    source = PretrainedSource.from_name(name, _ERROR_HINT)
    tokenizer = source.load_tokenizer(_ERROR_HINT)
    tokens = (tokenizer.decode([token_id]).strip() for token_id in range(tokenizer.get_vocab_size()))
    unseen_words = filter(_build_unseen_word_filter(training_words), map(normalize_word, tokens))
    words = [*dict.fromkeys([*training_words, *islice(unseen_words, _MAX_UNSEEN_WORD_COUNT)])]
    if source.read_json("config.json", _ERROR_HINT).get("model_type") == "model2vec":
        return _average_token_vectors(source, tokenizer, words)
    encoder = backend.load_text_encoder(source)
    texts = [[Word(word, 0, len(word))] for word in words]
    return dict(zip(words, encoder.compute_word_states(texts, encoder.get_state_size(), write_cache=True), strict=True))


def _build_unseen_word_filter(training_words: Sequence[str]) -> Callable[[str], bool]:
    """Accept a single new word in the training words' characters, which excludes other scripts."""
    known_words, characters = set(training_words), set("".join(training_words))
    return lambda word: word not in known_words and characters.issuperset(word) and len(split_words(word)) == 1


def _average_token_vectors(source: PretrainedSource, tokenizer: Tokenizer, words: list[str]) -> dict[str, Floats]:
    weights_path = source.resolve_file("model.safetensors", _ERROR_HINT)
    with translate_backbone_errors(source.name, _ERROR_HINT):
        tensors = safetensors.numpy.load_file(weights_path or "model.safetensors")
        # A model with a quantized vocabulary maps its tokens to shared vectors, each token with its own weight.
        token_vectors = tensors["embeddings"][tensors.get("mapping", slice(None))].astype(np.float32)
        token_vectors *= tensors.get("weights", np.ones(1))[:, None]
    encodings = tokenizer.encode_batch(words, add_special_tokens=False)
    unknown_token = getattr(tokenizer.model, "unk_token", None)
    return {
        word: token_vectors[encoding.ids].mean(axis=0)
        for word, encoding in zip(words, encodings, strict=True)
        if encoding.ids and unknown_token not in encoding.tokens
    }


def _read_vector_file(path: Path, training_words: Sequence[str]) -> dict[str, Floats]:
    """Files list frequent words first, so the first of a word's spellings is kept."""
    known_words, is_unseen_word = set(training_words), _build_unseen_word_filter(training_words)
    vectors: dict[str, Floats] = {}
    unseen_word_count, is_binary = 0, path.name.removesuffix(".gz").endswith(".bin")
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for raw_word, payload in _iterate_binary_records(file, path) if is_binary else _iterate_text_records(file):
                word = normalize_word(raw_word.decode(errors="replace"))
                is_unseen = unseen_word_count < _MAX_UNSEEN_WORD_COUNT and is_unseen_word(word)
                if word not in vectors and (is_unseen or word in known_words):
                    vectors[word] = np.frombuffer(payload, "<f4") if is_binary else np.array(payload.split(), "f4")
                    unseen_word_count += is_unseen
        if vectors and not np.isfinite(np.stack([*vectors.values()])).all():
            raise ValueError("A vector is not finite.")
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(Message("preprocessing.word_vectors_missing", path=path)) from None
    except (ValueError, OSError, EOFError) as error:
        raise InputError(Message("preprocessing.word_vectors_invalid", path=path)) from error
    return vectors


def _iterate_text_records(lines: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield each word and its numbers. GloVe files have no header, and a few of their words contain spaces."""
    lines = (line.rstrip() for line in lines if not line.isspace())
    first_line = next(lines, b"").removeprefix(b"\xef\xbb\xbf")
    first_fields = first_line.split()
    has_header = len(first_fields) == 2 and all(map(bytes.isdigit, first_fields))
    size = int(first_fields[1]) if has_header else len(first_fields) - 1
    if size < 1:
        raise ValueError("The first line has no vector.")
    for line in lines if has_header else chain([first_line], lines):
        if line.count(b" ") <= size:
            word, numbers = line.split(maxsplit=1)
            yield word, numbers


def _iterate_binary_records(file: BufferedIOBase, path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Yield each word and its float32 bytes, from word2vec's binary format."""
    if (header := file.readline(100)).startswith(_FASTTEXT_MAGIC_NUMBER):
        raise InputError(Message("preprocessing.fasttext_binary_model", path=path))
    word_count, size = map(int, header.split())
    for _ in range(word_count):
        word = b""
        while (byte := file.read(1)) not in (b" ", b""):
            word += byte
        if len(payload := file.read(4 * size)) < 4 * size:
            raise EOFError(f"The file has fewer than the {word_count} vectors that its header states.")
        yield word.lstrip(b"\n"), payload
