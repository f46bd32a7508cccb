"""The limits on a model's growth. But for categories, input that would pass one is refused."""

from streamcl.errors import BadSample, OverLimit, brief

FEATURES_MAX = 16_384  # A 64 x 64 colour image has 12,288.
CATEGORIES_MAX = 1_000  # For each feature. Further ones count as missing: it is most likely an id.
OUTPUTS_MAX = 1_000  # Classes, or regression targets.
TASKS_MAX = 1_000  # With a linear model each, that many take 1.2 GB.
NAME_CHARACTERS_MAX = 256  # For a feature, category, class, target or task.
WEIGHTS_MAX = 32_000_000  # ResNet-18 has 11 million.
SAMPLE_VALUES_MAX = 2**27  # 1 GiB of float64, in all remembered samples or in one batch.


def require_within(count: int, limit: int, what: str, fix: str) -> None:
    if count > limit:
        raise OverLimit(f"that would make {count:,} {what}, and the limit is {limit:,}; {fix}")


def checked_name(name: str, what: str) -> str:
    """Check that a name is short enough to keep, and that every encoding can carry it."""
    if len(name) > NAME_CHARACTERS_MAX:
        raise OverLimit(
            f"{what} {brief(name)} has {len(name):,} characters; use {NAME_CHARACTERS_MAX} at most"
        )
    try:
        return name.encode().decode()
    except UnicodeError:
        raise BadSample(f"{what} {brief(name)} is not valid Unicode; check its encoding") from None
