"""Fit a model, backtest it and save it."""
