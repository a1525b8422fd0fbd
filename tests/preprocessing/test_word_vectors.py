import gzip
import json

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, models, pre_tokenizers

import adwhy
from adwhy.models.backend import load_backend
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words
from adwhy.preprocessing.word_vector_sources import load_word_vectors
from adwhy.preprocessing.word_vectors import _project_vectors

VECTORS = {"Sale": [1.0, 2.0, 0.5], "sale": [9.0, 9.0, 9.0], "無料": [-1.0, 0.0, 4.0], "seal": [0.25, 0.0, 3.0]}
TEXT_LINES = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items())
BINARY_RECORDS = [word.encode() + b" " + np.array(vector, "<f4").tobytes() for word, vector in VECTORS.items()]
FILE_CONTENTS = {
    "word2vec.vec": f"4 3\n{TEXT_LINES}".replace("\n", " \n").encode(),
    "glove.txt": f"{TEXT_LINES}. . . 1 2 3\nzebra 1 2 3\n".encode(),
    "windows.txt": f"4 3\n{TEXT_LINES}\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs.txt": TEXT_LINES.replace(" ", "\t").encode(),
    "compressed.vec.gz": gzip.compress(TEXT_LINES.encode()),
    "newlines.bin": b"4 3\n" + b"\n".join(BINARY_RECORDS),
    "compressed.bin.gz": gzip.compress(b"4 3\n" + b"".join(BINARY_RECORDS)),
}


def load_as_lists(path, words):
    return {word: vector.tolist() for word, vector in load_word_vectors(str(path), words, load_backend()).items()}


@pytest.mark.parametrize("filename", FILE_CONTENTS)
def test_file_gives_training_words_and_unseen_words_of_same_script(filename, tmp_path):
    (tmp_path / filename).write_bytes(FILE_CONTENTS[filename])
    expected = {"sale": VECTORS["Sale"], "無料": VECTORS["無料"], "seal": VECTORS["seal"]}
    assert load_as_lists(tmp_path / filename, ["sale", "無料", "absent"]) == expected


@pytest.mark.parametrize(
    ("filename", "content", "code"),
    [
        ("absent.vec", None, "word_vectors_missing"),
        ("empty.vec", b"", "word_vectors_invalid"),
        ("table.csv", b"text,label\nsale,1\n", "word_vectors_invalid"),
        ("ragged.vec", b"sale 1 2\nseal 1\n", "word_vectors_invalid"),
        ("nan.vec", b"sale 1 nan\n", "word_vectors_invalid"),
        ("truncated.bin", FILE_CONTENTS["newlines.bin"][:-3], "word_vectors_invalid"),
        ("fasttext.bin", b"\xba\x16\x4f\x2f\x0c\0\0\0", "fasttext_binary_model"),
    ],
)
def test_unusable_file_is_rejected(filename, content, code, tmp_path):
    if content is not None:
        (tmp_path / filename).write_bytes(content)
    with pytest.raises(adwhy.InputError) as error:
        load_as_lists(tmp_path / filename, ["sale"])
    assert error.value.message.code == f"preprocessing.{code}"


def test_model2vec_word_is_mean_of_its_tokens(tmp_path):
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "sale": 1, "##s": 2, "seal": 3}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "model2vec"}))
    safetensors.numpy.save_file({"embeddings": np.arange(8.0).reshape(4, 2)}, tmp_path / "model.safetensors")
    assert load_as_lists(tmp_path, ["sales", "unknown"]) == {"sales": [3, 4], "sale": [2, 3], "seal": [6, 7]}


def test_distilled_vector_is_backbone_state_of_word_alone(tiny_text_backbone):
    encoder = load_backend().load_text_encoder(PretrainedSource.from_name(str(tiny_text_backbone), None))
    (expected,) = encoder.compute_word_states([split_words("sale")], encoder.get_state_size(), write_cache=False)
    assert load_as_lists(tiny_text_backbone, ["shop", "sale"])["sale"] == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("embedding_size", [3, 16])
def test_projection_preserves_angles_of_low_rank_vectors(embedding_size):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 8))
    vectors -= vectors.mean(axis=0)
    projected = _project_vectors(vectors + 5, embedding_size)
    expected_products = vectors @ vectors.T * projected.size / np.square(vectors).sum()
    assert projected @ projected.T == pytest.approx(expected_products, abs=1e-3)


@pytest.fixture
def synonyms(tmp_path):
    """Each row has a word of its own, whose label only its pretrained vector tells."""
    rng = np.random.default_rng(0)
    signs = np.resize([1, -1], 150)
    lines = [f"w{index} {' '.join(map(str, sign + rng.normal(0, 0.5, 4)))}\n" for index, sign in enumerate(signs)]
    (tmp_path / "words.vec").write_text("".join(lines))
    return pl.DataFrame({"text": [f"it is w{index}" for index in range(150)], "label": signs.astype(str)})


@pytest.mark.usefixtures("single_backtest_fold", "single_member_ensemble")
@pytest.mark.parametrize("options", [{"encoder": "gru", "perturb": "word-iat"}, {"hierarchy": "single"}])
def test_saved_model_reads_unseen_words_without_vector_file(synonyms, options, tmp_path):
    sizes = {"embedding_size": 12, "hidden_size": 5}
    model = adwhy.fit(
        synonyms[:110], text="text", label="label", vectors=tmp_path / "words.vec", epochs=5, **sizes, **options
    )
    model.save(tmp_path / "model")
    (tmp_path / "words.vec").unlink()

    predicted = adwhy.load(tmp_path / "model").predict(synonyms[110:])

    assert predicted["score"].to_list() == pytest.approx(model.predict(synonyms[110:])["score"].to_list())
    assert (predicted["predicted"].cast(str) == synonyms["label"][110:]).mean() > 0.9
    weights = safetensors.numpy.load_file(tmp_path / "model" / "weights.safetensors")
    assert {array.shape[1] for name, array in weights.items() if "weight_ih" in name} == {12}
    assert {array.shape[1] for name, array in weights.items() if "weight_hh" in name} == {5}


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"vectors": "words.vec", "encoder": "auto"}, "models.recurrent_option_with_backbone"),
        ({"hidden_size": 128}, "models.recurrent_option_with_backbone"),
        ({"word_skip": True}, "models.word_skip_without_hierarchy"),
        ({"vectors": "other.vec"}, "preprocessing.word_vectors_low_coverage"),
    ],
)
def test_inapplicable_option_is_rejected(synonyms, options, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.vec").write_text(TEXT_LINES, encoding="utf-8")
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(synonyms, text="text", label="label", **options)
    assert error.value.message.code == code
