"""The components of an ensemble. To add one, implement `base.Scorer` and list it in `registry`."""
