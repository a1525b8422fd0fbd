"""Predict each subject's response to each variant, propose the best, and size the test that confirms it."""
