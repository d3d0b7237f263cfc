"""PyTorch on the virtual device: the Python side of ../../../cuda/torch."""
