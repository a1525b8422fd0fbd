"""Uplift modeling: rank users by the effect that a treatment has on them."""
