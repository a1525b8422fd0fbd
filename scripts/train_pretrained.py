"""Train the `pretrained` model on the Upworthy Research Archive (Matias et al. 2021, CC BY 4.0).

Usage: python scripts/train_pretrained.py DATA_DIRECTORY/upworthy

It reads `train.csv` and `pairs.csv.gz` only, and keeps the weights over backbone states: no word, text or test name.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import adwhy
from adwhy.core.model_config import ENGLISH_BACKBONE
from adwhy.models.ensemble import Ensemble
from adwhy.models.fitted_model import FittedModel
from adwhy.models.scorers.linear import LinearScorer
from adwhy.preprocessing.lexicon import Lexicon
from adwhy.tasks.fit.saving import save_model_with_card
from adwhy.tasks.model_loading import PRETRAINED_MODEL_DIRECTORY


def extract_weights(model: FittedModel) -> FittedModel:
    """Replace the scorers of a model of one text and one rate with their distilled weights."""
    metadata, distilled = model.metadata, model.distilled_text
    (outcome,) = metadata.outcomes
    preprocessor = metadata.preprocessor.replace(lexicon=Lexicon(document_frequencies={}))
    scorer = LinearScorer(
        preprocessor, (outcome.name,), {"states": distilled.weights[0]}, {"states": distilled.centroids[0]}
    )
    # The distilled scores are centered on the training texts.
    outcome = outcome.replace(output_mean=0.0, intercepts=outcome.intercepts.replace(group_columns=(), groups=()))
    metadata = metadata.replace(
        roles=metadata.roles.replace(within=(), date=None),
        preprocessor=preprocessor,
        outcomes=(outcome,),
        backtest=replace(metadata.backtest, is_pretrained=True),
    )
    return replace(model, metadata=metadata, ensemble=Ensemble(preprocessor, (outcome,), (scorer,)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    data_directory = parser.parse_args().data_directory
    model = adwhy.fit(
        [data_directory / "train.csv", data_directory / "pairs.csv.gz"],
        text="headline",
        within="test",
        encoder=ENGLISH_BACKBONE,
        device="cpu",
    )
    print(model.backtest)
    save_model_with_card(extract_weights(model.fitted_model), PRETRAINED_MODEL_DIRECTORY)


if __name__ == "__main__":
    main()
