"""Frozen pretrained text and vision backbones."""
