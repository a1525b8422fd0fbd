"""The speed of explaining, and how faithful the explanations are."""

from pathlib import Path

import numpy as np
import polars as pl
import shap
from common import print_table, run_parts, time_call

import adwhy
from adwhy.data.input_rows import InputRows
from adwhy.preprocessing.tokenization import delete_spans, split_words


def _tokenize_for_shap(text, return_offsets_mapping=True):
    """Tokenize into the words that adwhy explains, so that the two rankings are comparable."""
    words = split_words(text)
    return {"input_ids": [word.text for word in words], "offset_mapping": [word[1:] for word in words]}


def _get_word_values(explanation, attribute):
    """Return each row's per-word values of `attribute`. A phrase's value is split evenly among its words."""
    word_values = []
    for row in explanation.rows:
        starts = [word.start for word in split_words(row.texts["headline"])]
        word_counts = [sum(part.start <= start < part.end for start in starts) for part in row.parts]
        word_values.append(
            np.repeat(np.divide([getattr(part, attribute) for part in row.parts], word_counts), word_counts)
        )
    return word_values


def benchmark_explaining(data_directory: Path) -> None:
    model = adwhy.fit(data_directory / "upworthy" / "train.csv", text="headline", within="test")
    headlines = pl.read_csv(data_directory / "upworthy" / "test.csv")["headline"].sample(40, seed=0).to_list()

    def score_texts(texts):
        """Score `texts` without the cache writes and result tables of `predict`, which would slow SHAP down."""
        fitted_model = model.fitted_model
        rows = InputRows(pl.DataFrame({"headline": list(map(str, texts))}), pl.DataFrame(), ())
        outcome = fitted_model.get_outcome(None)
        output = fitted_model.predict_outputs(rows, write_cache=False).outputs[outcome.name]
        return outcome.compute_scores(rows, output, output)

    def measure_faithfulness(effects):
        """Return the mean score with the three lowest-ranked words deleted, minus that with the three highest."""
        differences = []
        for text, word_effects in zip(headlines, effects, strict=True):
            ranked_spans = [split_words(text)[index][1:] for index in np.argsort(word_effects)]
            differences.append(
                np.subtract(*score_texts([delete_spans(text, ranked_spans[:3]), delete_spans(text, ranked_spans[-3:])]))
            )
        return f"{np.mean(differences):.3f}"

    def explain_with_shap():
        masker = shap.maskers.Text(_tokenize_for_shap)
        masker.mask_token = ""  # Deletes words, as the metric does. The constructor rejects an empty token.
        return shap.Explainer(score_texts, masker, silent=True)(headlines).values

    score_texts(["Warming up"])
    shap.Explainer(score_texts, shap.maskers.Text(), silent=True)(["Warming up the compiler"])
    explanation, seconds = time_call(model.explain, pl.DataFrame({"headline": headlines}))
    word_explanation, word_seconds = time_call(model.explain, pl.DataFrame({"headline": headlines}), phrases=False)
    shap_values, shap_seconds = time_call(explain_with_shap)
    methods = {
        "adwhy, word by word (`--no-phrases`)": (_get_word_values(word_explanation, "effect"), word_seconds),
        "adwhy, with phrases as one part": (_get_word_values(explanation, "effect"), seconds),
        "SHAP's text explainer": (shap_values, shap_seconds),
        "Attention weights": (_get_word_values(word_explanation, "attention"), None),
    }
    print_table(
        ("Method", "Faithfulness", "Seconds per headline"),
        (
            (name, measure_faithfulness(effects), f"{elapsed_seconds / len(headlines):.3f}" if elapsed_seconds else "")
            for name, (effects, elapsed_seconds) in methods.items()
        ),
    )


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_explaining])
