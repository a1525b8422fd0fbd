"""Add exports to an account's store."""

from adwhy.tasks.add.api import AddConfig, add, add_sources
from adwhy.tasks.add.results import AddSummary

__all__ = ["AddConfig", "AddSummary", "add", "add_sources"]
