"""The `crosses` task: feature crosses from the interactions that recur in a click model."""

from adwhy.tasks.crosses.crosses import fit_crosses, list_saved_crosses
from adwhy.tasks.crosses.view import build_crosses_view

__all__ = ["build_crosses_view", "fit_crosses", "list_saved_crosses"]
