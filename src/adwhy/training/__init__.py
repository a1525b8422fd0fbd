"""The training loop, losses, optimizers and trainers."""
