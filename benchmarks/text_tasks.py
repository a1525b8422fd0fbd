"""The labeled text data sets of the attention benchmarks, and the training of a single network on them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from pydantic import BaseModel

from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import Backend, load_backend
from adwhy.models.ensemble import Ensemble
from adwhy.models.fitted_model import FittedModel, ModelMetadata
from adwhy.models.outcomes import resolve_outcomes
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.readers.reader import read_table
from adwhy.stats.metrics import compute_macro_f1
from adwhy.training.ensemble_trainer import EnsembleTrainer


def _override_epsilon(config: ModelConfig, epsilon: tuple[float, ...]) -> ModelConfig:
    """Set `epsilon` without validation, which rejects the negative value of the sign-reversal experiment."""
    training = BaseModel.model_copy(config.training, update={"epsilon": epsilon})  # `Config.model_copy` validates.
    return BaseModel.model_copy(config, update={"training": training})


@dataclass(frozen=True)
class TextDataset:
    """A classification data set with the columns `label`, `text` and optionally `second` or `parent`.

    `second` conditions the attention over `text`.
    """

    train: pl.DataFrame
    test: pl.DataFrame
    unlabeled: pl.DataFrame | None = None
    backend: Backend = field(default_factory=load_backend)

    @property
    def roles(self) -> ColumnRoles:
        text_columns = [column for column in ("text", "second") if column in self.train]
        return ColumnRoles(text=text_columns, label="label", parent_label="parent" if "parent" in self.train else None)

    def build_config(self, epsilon: tuple[float, ...] = (), **options) -> ModelConfig:
        """Return the model config. Unlike the public option, `epsilon` may be negative."""
        pooling = "paired" if "second" in self.train else "plain"
        config = ModelConfig.from_options(**{"encoder": "bilstm", "pooling": pooling, **options})
        return _override_epsilon(config, epsilon)

    @cached_property
    def creatives(self):
        return aggregate_creatives(read_table(self.train, self.roles), self.roles, set())

    def build_trainer(self, config: ModelConfig) -> EnsembleTrainer:
        inputs = self.creatives.rows.inputs
        backbone = None if config.encoders.encoder == "bilstm" else config.encoders.encoder
        preprocessor, unlabeled = Preprocessor.fit(inputs, self.roles, backbone, self.backend, config), None
        if self.unlabeled is not None:
            preprocessor = preprocessor.extend_lexicon(self.unlabeled)
            unlabeled = preprocessor.encode(self.unlabeled, self.backend)
        return EnsembleTrainer(
            preprocessor,
            config,
            resolve_outcomes(self.creatives, config, Path("train")),
            preprocessor.encode(inputs, self.backend),
            self.backend,
            unlabeled,
        )

    @cached_property
    def bilstm_trainer(self) -> EnsembleTrainer:
        return self.build_trainer(self.build_config())

    def fit(self, **options) -> FittedModel:
        """Train one member of the `adwhy fit` ensemble, without the backtest, validating on 20% of the rows."""
        config = self.build_config(**options)
        trainer = (
            self.build_trainer(config)
            if options.keys() & {"encoder", "pooling", "vectors"}
            else replace(self.bilstm_trainer, config=config)
        )
        ensemble = trainer.train_ensemble(self.creatives, np.arange(len(self.creatives)), 1, lambda _: None)
        return self.build_model(ensemble, _override_epsilon(config, ensemble.epsilon))

    def build_model(self, ensemble: Ensemble, config: ModelConfig) -> FittedModel:
        metadata_fields = {
            "roles": self.roles,
            "config": config,
            "preprocessor": ensemble.preprocessor,
            "outcomes": tuple(ensemble.outcomes),
        }
        backtest_stub = SimpleNamespace(outcomes={"label": SimpleNamespace(beats_baseline=True)})
        metadata = ModelMetadata.model_construct(**metadata_fields, backtest=backtest_stub, numeric_fields=())
        return FittedModel(metadata, ensemble, self.backend)

    def predict_test_labels(self, model: FittedModel) -> pl.Series:
        rows = model.extract_rows(read_table(self.test, self.roles, keep_all_rows=True))
        outcome = model.get_outcome(None)
        output = model.predict_outputs(rows).outputs[outcome.name]
        return outcome.build_prediction_columns(rows, output)["predicted"]

    def compute_test_f1(self, model: FittedModel) -> float:
        """Return the macro F1 on the test rows."""
        predicted = self.predict_test_labels(model)
        labels = np.concatenate([column.cast(pl.String).to_numpy() for column in (self.test["label"], predicted)])
        return compute_macro_f1(*np.split(np.unique(labels, return_inverse=True)[1], 2))


def _load_splits(
    directory: Path, pattern: str, preprocess: Callable[[pl.DataFrame], pl.DataFrame] = lambda table: table
) -> TextDataset:
    read_split = pl.read_csv if ".csv" in pattern else lambda path: pl.read_ndjson(path, infer_schema_length=None)
    return TextDataset(*(preprocess(read_split(directory / pattern.format(split))) for split in ("train", "test")))


def _keep_first_words(count: int) -> pl.Expr:
    return pl.col("text").str.extract_all(r"\S+").list.head(count).list.join(" ")


def _keep_last_words(count: int) -> pl.Expr:
    """Keep the last `count` words, where a review tends to state its sentiment."""
    return pl.col("text").str.extract_all(r"\S+").list.tail(count).list.join(" ")


def _load_movies(data_directory: Path) -> TextDataset:
    """Train on the last 250 words of each review; test and explain whole reviews."""
    train, test = (
        pl.read_ndjson(data_directory / "movie_rationales" / f"{split}.jsonl.gz") for split in ("train", "test")
    )
    return TextDataset(
        train.select(_keep_last_words(250), "label"), test.select("text", "label", rationale="eraser_spans")
    )


def _select_sports_posts(table: pl.DataFrame) -> pl.DataFrame:
    """Select baseball and hockey posts, as in the papers, and strip their headers."""
    posts = table.filter(pl.col("label").str.starts_with("rec.sport."))
    return posts.with_columns(pl.col("text").str.splitn("\n\n", 2).struct[1].fill_null("")).with_columns(
        _keep_first_words(200)
    )


def _load_tweets(data_directory: Path) -> TextDataset:
    """Load positive and negative tweets. Neutral ones are excluded because their rationale is the whole text."""
    table = pl.read_csv(data_directory / "tweet_rationales" / "all.csv.gz").filter(pl.col("sentiment") != "neutral")
    table = table.select("text", label="sentiment", rationale="selected_text").sample(fraction=1, shuffle=True, seed=0)
    return TextDataset(table[:8000], table[-2000:])


def _build_sick_selector(language: str) -> Callable[[pl.DataFrame], pl.DataFrame]:
    columns = {"text": "sentence_A", "second": "sentence_B", "label": "entailment_label"}
    return lambda table: table.select(**{name: f"{column}_{language}" for name, column in columns.items()})


DATASET_LOADERS: dict[str, Callable[[Path], TextDataset]] = {
    "sst2": lambda data_directory: _load_splits(data_directory / "sst2", "{}.csv.gz"),
    "imdb": lambda data_directory: _load_splits(
        data_directory / "imdb", "{}.csv.gz", lambda table: table[:3000].with_columns(_keep_last_words(120))
    ),
    "ag_news": lambda data_directory: _load_splits(
        data_directory / "ag_news", "{}.csv.gz", lambda table: table.sample(5000, seed=0)
    ),
    "20newsgroups": lambda data_directory: _load_splits(
        data_directory / "20newsgroups", "{}.jsonl.gz", _select_sports_posts
    ),
    "sick": lambda data_directory: _load_splits(data_directory / "sick_jsick", "{}.csv.gz", _build_sick_selector("En")),
    "jsick": lambda data_directory: _load_splits(
        data_directory / "sick_jsick", "{}.csv.gz", _build_sick_selector("Ja")
    ),
    "babi": lambda data_directory: _load_splits(
        data_directory / "babi",
        "qa1_{}.jsonl.gz",
        lambda table: table.select(text=pl.col("story").list.join(" "), second="question", label="answer"),
    ),
    "tweets": _load_tweets,
    "movies": _load_movies,
}
