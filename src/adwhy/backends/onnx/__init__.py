"""Inference on the CPU with ONNX Runtime, which starts far sooner than torch."""
