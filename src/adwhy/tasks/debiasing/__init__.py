"""Corrections for position bias and selection bias in logs."""
