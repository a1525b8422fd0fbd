"""The `compare` task: several models' explanations of the same rows, side by side."""
