import re
from pathlib import Path

from streamcl.wire.requests import DEFAULT_ENDPOINT

PAGE = Path(__file__).parents[2] / "docs" / "signals.md"


def test_the_walk_through_runs(service):
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    names = {}
    exec(code.replace(DEFAULT_ENDPOINT, service.endpoint), names)
    assert names["answer"].probabilities["walking"] > 0.8
