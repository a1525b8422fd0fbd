"""Chosen decisions and drafts as a platform's own bulk file, with the file that undoes it."""

from adwhy.tasks.bulk.config import BulkConfig, PlatformName
from adwhy.tasks.bulk.decisions import EFFECTIVE_ACTIONS
from adwhy.tasks.bulk.formats import FORMATS
from adwhy.tasks.bulk.task import BulkTask
from adwhy.tasks.bulk.writing import get_undo_path, serialize_files

__all__ = ["EFFECTIVE_ACTIONS", "FORMATS", "BulkConfig", "BulkTask", "PlatformName", "get_undo_path", "serialize_files"]
