"""Fitted models: outcomes, scorers, their ensemble, and serialization."""
