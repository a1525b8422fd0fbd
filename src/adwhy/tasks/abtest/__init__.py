"""Sequential analysis of A/B tests."""
