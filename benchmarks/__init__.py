"""The measurements behind every figure in the manual. Run each from the top of the checkout."""
