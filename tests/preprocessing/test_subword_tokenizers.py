"""A pruned Unigram vocabulary gives the same tokens as the whole one."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from adwhy.preprocessing import subword_tokenizers
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    """The whole tokenizer, and the pruned one as a later process loads it."""
    pieces = ["".join(letters) for length in (1, 2, 3) for letters in product("▁abc無", repeat=length)]
    scores = -20 * np.random.default_rng(0).random(len(pieces))
    tokenizer = Tokenizer(models.Unigram([("<s>", 0.0), ("<unk>", 0.0), *zip(pieces, scores, strict=True)], unk_id=1))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    directory = tmp_path_factory.mktemp("unigram")
    tokenizer.save(str(directory / "tokenizer.json"))
    (directory / "config.json").write_text("{}")
    source = PretrainedSource.from_name(str(directory), TEXT_ERROR_HINT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subword_tokenizers, "_MIN_PRUNED_VOCABULARY_SIZE", 0)
        subword_tokenizers.load_subword_tokenizer(source, 512)
        patch.setattr(PretrainedSource, "load_tokenizer", None)
        return tokenizer, subword_tokenizers.load_subword_tokenizer(source, 512)


@given(st.lists(st.text("abcａ無 z🎁", max_size=20), min_size=1, max_size=3))
def test_pruned_vocabulary_gives_the_same_ids_and_offsets(tokenizers, texts):
    whole_tokenizer, pruned_tokenizer = tokenizers
    expected = [(encoding.ids, encoding.offsets) for encoding in whole_tokenizer.encode_batch(texts)]
    assert pruned_tokenizer.tokenize_texts(texts) == expected
    assert 1 in pruned_tokenizer.unknown_ids
