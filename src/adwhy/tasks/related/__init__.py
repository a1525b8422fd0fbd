"""Suggest what to show beside each item, and whether to."""
