"""Rewriting and filling in copy: candidates, their validation, and their ranking by the account's model."""
