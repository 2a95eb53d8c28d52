"""Times hyperdrone beside torch, JAX and onnxruntime. Run `python -m benchmarks --help`."""
