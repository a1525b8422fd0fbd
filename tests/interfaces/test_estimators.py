import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from adwhy.estimators import Classifier, Regressor


def test_regressor_learns_in_cross_validated_pipeline():
    inputs = np.random.default_rng(0).normal(50, 10, (400, 2))
    pipeline = make_pipeline(StandardScaler(), Regressor(epochs=8))
    assert cross_val_score(pipeline, inputs, 3 * inputs[:, 0] - inputs[:, 1], cv=2).min() > 0.8


@pytest.mark.parametrize("wrap", [list, lambda texts: pd.DataFrame({"review": texts}, index=range(500, 740))])
def test_classifier_returns_original_classes_with_probabilities(wrap):
    rng, words = np.random.default_rng(0), [f"kind{'abcdefghijk'[index]}" for index in range(11)]
    labels = rng.integers(11, size=240)
    texts = wrap(
        [f"a {words[label]} of {rng.choice(['boots', 'hats', 'socks'])} {rng.integers(999)}" for label in labels]
    )
    classifier = Classifier(text=None if isinstance(texts, list) else "review", encoder="gru", epochs=6)
    pipeline = make_pipeline(FunctionTransformer(), clone(classifier)).fit(texts, 5 * labels)
    assert pipeline.score(texts, 5 * labels) > 0.9
    probabilities = pipeline.predict_proba(texts)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (pipeline.classes_[probabilities.argmax(axis=1)] == pipeline.predict(texts)).all()


def test_unfitted_estimator_raises_not_fitted_error():
    with pytest.raises(NotFittedError):
        Classifier().predict(["boots"])
