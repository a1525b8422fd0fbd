"""Pulls of an ad account or a warehouse table into a store."""

from adwhy.tasks.pull.config import PullConfig
from adwhy.tasks.pull.pulling import pull_account
from adwhy.tasks.pull.results import PullSummary

__all__ = ["PullConfig", "PullSummary", "pull_account"]
