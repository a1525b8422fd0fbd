"""Funnels: each ad's rate at every step from impression to conversion, against comparable ads."""

from adwhy.tasks.funnel.results import AdFunnel, FunnelStep, FunnelSummary, RetentionPoint
from adwhy.tasks.funnel.wording import describe_advice, describe_weakest_step

__all__ = ["AdFunnel", "FunnelStep", "FunnelSummary", "RetentionPoint", "describe_advice", "describe_weakest_step"]
