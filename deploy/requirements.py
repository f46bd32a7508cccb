"""Print what streamcl requires, less torch, for `pip install -r`. The default model needs no torch.

python3 deploy/requirements.py mqtt fleet    # With those extras.
"""

import argparse
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("extras", nargs="*", metavar="EXTRA", help=", ".join(extras))
parser.add_argument("--oldest", action="store_true", help="pin each to its minimum version")
arguments = parser.parse_args()

requirements = list(project["dependencies"])
for extra in arguments.extras:
    if extra not in extras:
        parser.error(f"there is no extra {extra!r}; choose from {', '.join(extras)}")
    requirements += extras[extra]
for requirement in requirements:
    if not requirement.startswith("torch"):
        print(requirement.replace(">=", "==", 1) if arguments.oldest else requirement)
