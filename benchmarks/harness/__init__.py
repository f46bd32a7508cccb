"""What tests and benchmarks share: real processes, synthetic streams and fault injection."""
