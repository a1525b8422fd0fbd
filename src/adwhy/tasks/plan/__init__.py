"""The plan of the next A/B test."""
