"""Seeded simulations of ad accounts, experiments and logs, with their ground truth."""

from adwhy.simulate.account import SimulatedAccount, simulate_account
from adwhy.simulate.ad_copy import TrueEffect
from adwhy.simulate.lifecycle import SimulationConfig
from adwhy.simulate.media import TrueMediaEffects, add_media

__all__ = ["SimulatedAccount", "SimulationConfig", "TrueEffect", "TrueMediaEffects", "add_media", "simulate_account"]
