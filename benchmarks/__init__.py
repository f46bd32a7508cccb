"""The measurements behind every figure in the manual. `python -m benchmarks` lists them."""
