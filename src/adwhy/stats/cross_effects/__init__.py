"""Hawkes cross-effects: how exposure to one creative changes the response to another, and for how long."""
