"""`fit --adapt`: no adaptation, random masking, PMI-Masking and supersenses at equal cost, on two downstream tasks.

Each backbone is judged by a ridge regression on its mean word states, with the penalty chosen on training rows.
"""

import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl
import torch
from common import print_table, run_parts
from sklearn.linear_model import RidgeClassifierCV, RidgeCV

from adwhy.core.model_config import AdaptationConfig
from adwhy.models.backend import load_backend
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words
from adwhy.training.adaptation import adapt_backbone

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
STEP_COUNT = 120
PENALTIES = np.logspace(0, 5, 11)
METHODS = {
    "None": None,
    "Random masking": {"masking": "random", "supersenses": False},
    "PMI-Masking": {"supersenses": False},
    "PMI-Masking and supersenses": {},
}

Encode = Callable[[pl.Series], np.ndarray]


def compute_mean_states(source: PretrainedSource, texts: pl.Series) -> np.ndarray:
    encoder, words = load_backend().load_text_encoder(source), list(map(split_words, texts))
    states = encoder.compute_word_states(words, encoder.get_state_size(), write_cache=False).astype(np.float32)
    return np.array([rows.mean(axis=0) for rows in np.split(states, list(accumulate(map(len, words)))[:-1])])


def compare_methods(texts: pl.Series, list_outcomes: Callable[[Encode], pl.DataFrame]) -> Iterator[tuple]:
    """`list_outcomes` returns `is_correct` for each test item, and the `cluster` that it is resampled with."""
    source, baseline = PretrainedSource.from_name(BACKBONE, TEXT_ERROR_HINT), None
    for name, options in METHODS.items():
        start_time, backbone = time.process_time(), source
        if options is not None:
            config = AdaptationConfig(adapt=True, adapt_steps=STEP_COUNT, **options)
            backbone = adapt_backbone(source, texts.to_list(), config, 0, torch.device("cpu"))
        seconds = time.process_time() - start_time
        outcomes = list_outcomes(lambda texts, backbone=backbone: compute_mean_states(backbone, texts))
        baseline = outcomes["is_correct"] if baseline is None else baseline
        differences = outcomes.with_columns(difference=pl.col("is_correct").cast(float) - baseline.cast(float))
        mean = differences["difference"].mean()
        cluster_sums = differences.group_by("cluster").agg((pl.col("difference") - mean).sum())["difference"]
        margin = 1.645 * np.linalg.norm(cluster_sums) / len(outcomes)
        yield name, f"{outcomes['is_correct'].mean():.1%}", f"{100 * mean:+.1f} ± {100 * margin:.1f}", f"{seconds:.0f}"


def benchmark_upworthy(data_directory: Path) -> None:
    """The last 2,600 training headlines have outcomes, and all are adapted on."""
    train, test = (pl.read_csv(data_directory / "upworthy" / f"{name}.csv") for name in ("train", "test"))
    labeled = train.tail(2600).with_columns(link=((pl.col("clicks") + 0.5) / pl.col("impressions")).log())
    rate, impressions = pl.col("clicks") / pl.col("impressions"), pl.col("impressions")
    other_rate, other_impressions = pl.col("clicks_right") / pl.col("impressions_right"), pl.col("impressions_right")
    pooled_rate = (pl.col("clicks") + pl.col("clicks_right")) / (impressions + other_impressions)
    std = (pooled_rate * (1 - pooled_rate) * (1 / impressions + 1 / other_impressions)).sqrt()

    def list_outcomes(encode: Encode) -> pl.DataFrame:
        values = pl.DataFrame(encode(labeled["headline"])).hstack(labeled.select("link", "test"))
        centered = values.select(pl.exclude("test") - pl.exclude("test").mean().over("test"))
        ridge = RidgeCV(PENALTIES).fit(centered.drop("link").to_numpy(), centered["link"])
        scored = test.with_columns(score=ridge.predict(encode(test["headline"])))
        pairs = scored.join(scored, on="test", maintain_order="left_right").filter(rate - other_rate > 1.96 * std)
        return pairs.select(cluster="test", is_correct=pl.col("score") > pl.col("score_right"))

    print_table(["Adaptation", "Pairs", "Change", "CPU seconds"], compare_methods(train["headline"], list_outcomes))


def benchmark_clinc(data_directory: Path) -> None:
    """Five training requests of each intent have labels, and all are adapted on."""
    train, test = (pl.read_csv(data_directory / "clinc150" / f"{name}.csv.gz") for name in ("train", "test"))
    labeled = train.sample(fraction=1, shuffle=True, seed=0).group_by("intent", maintain_order=True).head(5)
    test = test.sample(2000, seed=0)

    def list_outcomes(encode: Encode) -> pl.DataFrame:
        classifier = RidgeClassifierCV(PENALTIES).fit(encode(labeled["text"]), labeled["intent"].to_list())
        is_correct = classifier.predict(encode(test["text"])) == test["intent"].to_numpy()
        return pl.DataFrame({"cluster": range(len(test)), "is_correct": is_correct})

    print_table(["Adaptation", "Accuracy", "Change", "CPU seconds"], compare_methods(train["text"], list_outcomes))


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_upworthy, benchmark_clinc])
