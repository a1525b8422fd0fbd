"""For each task, the fastest conventional baseline of comparable quality.

`prepare_<task>` imports its dependencies and returns the workload to time.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

Workload = Callable[[], object]
BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SHAP_ROW_COUNT = 3


def prepare_inspect(directory: Path) -> Workload:
    return lambda: pl.read_csv(directory / "past.csv", try_parse_dates=True).select(pl.selectors.numeric().sum())


def _join_ad_texts(ads: pl.DataFrame) -> list[str]:
    return (ads["Headline"] + ". " + ads["Description"]).to_list()


def prepare_fit(directory: Path) -> Workload:
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import RidgeCV

    def run_workload() -> None:
        log_rate = ((pl.sum("Link clicks") + 0.5) / pl.sum("Impressions")).log()
        ads = (
            pl.read_csv(directory / "past.csv")
            .group_by("Ad ID", "Ad set name", "Headline", "Description")
            .agg(y=log_rate)
        )
        centered_rates = ads.select(pl.col("y") - pl.mean("y").over("Ad set name"))["y"]
        ridge = RidgeCV(np.geomspace(1, 1e4, 9)).fit(
            SentenceTransformer(BACKBONE).encode(_join_ad_texts(ads)), centered_rates
        )
        np.save(directory / "ridge.npy", ridge.coef_)

    return run_workload


def prepare_predict(directory: Path) -> Workload:
    from sentence_transformers import SentenceTransformer

    encoder, weights = SentenceTransformer(BACKBONE), np.load(directory / "ridge.npy")
    return lambda: encoder.encode(_join_ad_texts(pl.read_csv(directory / "drafts.csv"))) @ weights


def prepare_explain(directory: Path) -> Workload:
    """Explain only the first `SHAP_ROW_COUNT` drafts."""
    import shap
    from sentence_transformers import SentenceTransformer

    encoder, weights = SentenceTransformer(BACKBONE), np.load(directory / "ridge.npy")
    explainer = shap.Explainer(lambda texts: encoder.encode(list(texts)) @ weights, shap.maskers.Text(), silent=True)
    explainer(["Warming up the compiler"])
    return lambda: explainer(_join_ad_texts(pl.read_csv(directory / "drafts_sample.csv")[:SHAP_ROW_COUNT]))


def prepare_forecast(directory: Path) -> Workload:
    """Fit LightGBM hazards on the lifetimes that adwhy extracts."""
    import survival_baselines

    from adwhy.data.history import build_history, resolve_history_roles
    from adwhy.data.roles import ColumnRoles
    from adwhy.data.run_days import RunDayIndex
    from adwhy.readers.reader import read_table

    def run_workload() -> object:
        table = read_table(directory / "past.csv")
        timeline = RunDayIndex.from_history(build_history(table, resolve_history_roles(table, ColumnRoles(), ())))
        features = survival_baselines.compute_trailing_features(timeline)
        return survival_baselines.predict_with_hazard_trees(
            timeline, features, features[timeline.epoch_days == timeline.history.last_day]
        )

    return run_workload


def prepare_interactions(directory: Path) -> Workload:
    from interpret.utils import measure_interactions

    def run_workload() -> object:
        table = pl.read_csv(directory / "values.csv")
        return measure_interactions(table.drop("y").to_numpy(), table["y"].to_numpy())

    return run_workload


def prepare_abtest(directory: Path) -> Workload:
    """Run one fixed-horizon test at the end of each experiment."""
    from scipy.stats import chi2_contingency, chisquare

    def run_workload() -> object:
        arms = pl.read_csv(directory / "tests.csv").group_by("test", "variant").agg(pl.sum("clicks", "impressions"))
        counts = (test.select("clicks", "impressions").to_numpy() for test in arms.partition_by("test"))
        return [
            (chi2_contingency(np.diff(arm_counts, prepend=0)), chisquare(arm_counts[:, 1])) for arm_counts in counts
        ]

    return run_workload
