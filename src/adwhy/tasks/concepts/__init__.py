"""Concepts: one creative across its ad sets, copies and versions, and how launches fare."""

from adwhy.tasks.concepts.results import Concept, ConceptSummary, Launch, LaunchWeek

__all__ = ["Concept", "ConceptSummary", "Launch", "LaunchWeek"]
