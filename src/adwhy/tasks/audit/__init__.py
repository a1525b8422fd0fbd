"""The `audit` task: whether a model's explanations are faithful, stable and plausible."""
