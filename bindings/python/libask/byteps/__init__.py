"""BytePS on libask: `libask.byteps.torch` is its PyTorch API, and `launch` its launcher."""
