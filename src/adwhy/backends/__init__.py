"""Runtimes that execute encoders and networks."""
