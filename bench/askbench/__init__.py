"""libask's benchmarks."""
