"""Errors, messages, configs, shared result types, files, the cache and process groups."""
