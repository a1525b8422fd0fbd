"""Evaluate a fitted model on rows with known outcomes."""

from adwhy.tasks.evaluate.view import build_evaluation_view

__all__ = ["build_evaluation_view"]
