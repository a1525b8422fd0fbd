"""Statistical inference on NumPy arrays: regressions, metrics, intervals, hypothesis tests and splits."""
