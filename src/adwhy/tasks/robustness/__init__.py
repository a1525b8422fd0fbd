"""The `robustness` task: how far imperceptible changes to an image move its score."""
