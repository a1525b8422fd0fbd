"""PyTorch modules: encoders, pooling, heads and the architectures that combine them."""
