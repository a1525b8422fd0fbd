"""The Python API. `adwhy/__init__.py` exports it."""
