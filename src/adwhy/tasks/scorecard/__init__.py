"""Which of the advice in a store was followed, and how it and the predictions turned out."""

from adwhy.tasks.scorecard.results import Scorecard, WeekScore

__all__ = ["Scorecard", "WeekScore"]
