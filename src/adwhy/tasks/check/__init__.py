"""Checks of copy before it runs: limits, claims, testimonials, sponsorship and machine-sounding text."""

from adwhy.tasks.check.checker import check_texts
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.claims.catalog_reader import load_catalog
from adwhy.tasks.check.findings import Finding

__all__ = ["Catalog", "Finding", "check_texts", "load_catalog"]
