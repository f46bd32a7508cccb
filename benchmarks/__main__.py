"""Lists the benchmarks, each with the first line of its docstring."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent
HEADLINE = ("benchmarks.accuracy.peers", "benchmarks.speed")


def benchmarks() -> Iterator[tuple[str, str]]:
    """The name and the docstring of each module that can be run. None is imported."""
    for path in sorted(ROOT.rglob("*.py")):
        source, parts = path.read_text("utf-8"), path.relative_to(ROOT.parent).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__main__")
        if "__main__" in source and name != ROOT.name and "harness" not in parts:
            yield name, ast.get_docstring(ast.parse(source)) or ""


def main() -> None:
    print("Run one with python -m. DATA is the folder that docs/benchmarks.md describes.")
    print("The first two set streamcl beside river's forest, and need no download.\n")
    for name, docstring in sorted(benchmarks(), key=lambda each: each[0] not in HEADLINE):
        data = re.search(r" \[?DATA\]?", docstring)
        summary = docstring.splitlines()[0].partition(": python -m")[0].removesuffix(".")
        print(f"{name + (data[0] if data else ''):<38} {summary}")


if __name__ == "__main__":
    main()
