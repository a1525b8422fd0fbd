"""Score rows with a fitted model."""

from adwhy.tasks.predict.prediction import run_prediction

__all__ = ["run_prediction"]
