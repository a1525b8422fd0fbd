"""Inference for A/B tests, vectorized over tests."""
