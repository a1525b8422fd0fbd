"""One package for each feature. `registry.py` lists them, and `base.py` defines what each provides."""
