"""The `interactions` task: find the features whose effects depend on each other."""

from adwhy.tasks.interactions.config import InteractionsConfig
from adwhy.tasks.interactions.detection import find_interactions
from adwhy.tasks.interactions.view import find_extreme_cells, select_plotted_interactions

__all__ = ["InteractionsConfig", "find_extreme_cells", "find_interactions", "select_plotted_interactions"]
