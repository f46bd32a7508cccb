"""river's Page-Hinkley test, without the rest of `river.drift`.

Importing that package loads scipy.stats, which would add over a second and 60 MB to every start.
"""

from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from os.path import join
from types import ModuleType

import river


def _module() -> ModuleType:
    spec = PathFinder.find_spec(
        "page_hinkley", [join(folder, "drift") for folder in river.__path__]
    )
    if spec is not None and spec.loader is not None:
        with suppress(ImportError):  # A later river may need the package after all.
            module = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return import_module("river.drift")


PageHinkley = _module().PageHinkley
