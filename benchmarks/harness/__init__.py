"""What the tests and the benchmarks share: real processes, synthetic streams and fault injection."""
