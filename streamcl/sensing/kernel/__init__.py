"""These kernels call each other, so an edit of any retires the cached code of all."""
