"""Names that have moved to `streamcl.samples`."""

from streamcl.samples import NUMERIC_KINDS, as_rows, in_row, named, number

__all__ = ["NUMERIC_KINDS", "as_rows", "in_row", "named", "number"]
