"""Describes the Python names and the command flags, as a program that uses them sees them."""

import inspect
import os
import re
from importlib import import_module
from unittest.mock import patch

import msgspec

from tests.release.processes import command

MODULES = ("streamcl", "streamcl.client")
_PROTOCOLS = ("__enter__", "__exit__")


def public_names():
    """For each exported name: its parameters, its bases, and its own methods' parameters."""
    modules = map(import_module, MODULES)
    return {
        f"{module.__name__}.{name}": _described(getattr(module, name))
        for module in modules
        for name in module.__all__
    }


def documented(names, words):
    """The part of `public_names` that the user docs show, given all the words in those.

    They give a model's options only as keywords, whose defaults may improve, and they construct
    no result and no error.
    """
    shown = {}
    for path, thing in names.items():
        if (name := path.rpartition(".")[2]) not in words:
            continue
        shown[path] = thing = dict(thing)
        if name in ("Classifier", "Regressor", "Detector"):
            thing["parameters"] = {option: {} for option in thing["parameters"] if option in words}
        elif "members" in thing and name != "Client":
            thing["parameters"] = {}
        if "members" in thing:
            members = thing["members"].items()
            thing["members"] = {k: v for k, v in members if k in words or k in _PROTOCOLS}
    return shown


def _described(thing):
    if not inspect.isclass(thing):
        return {"parameters": _parameters(thing)}
    own = [base for base in thing.__mro__ if base.__module__.partition(".")[0] == "streamcl"]
    names = {name for base in own for name in vars(base) if name[0] != "_" or name in _PROTOCOLS}
    members = {name: getattr(thing, name) for name in sorted(names)}
    maker = thing if issubclass(thing, msgspec.Struct) else thing.__init__
    return {
        "parameters": _parameters(maker) if maker is thing or inspect.isfunction(maker) else {},
        "bases": {base.__name__: True for base in thing.__mro__ if base.__module__ == "builtins"},
        "members": {
            name: _parameters(member) if inspect.isfunction(member) and name[0] != "_" else {}
            for name, member in members.items()
        },
    }


def _parameters(function):
    """Each one's default, and its place if it can be given by position."""
    described = {}
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        described[name] = {}
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            described[name]["place"] = place
        if parameter.default is not parameter.empty:
            described[name]["default"] = repr(parameter.default)
    return described


def flags_of(name):
    """The flags in a command's help, and each flag with its default or environment variable."""
    with patch.dict(os.environ, COLUMNS="400", TERM="dumb"):
        status, text = command(name, "--help")
    assert status == 0, text
    found = set()
    for line in re.sub(r"\x1b\[[\d;]*m", "", text).splitlines():
        line = re.sub(r"[()]", "", line)  # Whether a default has them is typer's choice.
        if row := re.match(r"[│|][ *]+((?:--?[a-z][\w-]* +)+)", line):
            flags, notes = row[1].split(), re.findall(r"\[(?:default|env var): [^]]*\]", line)
            found |= {*flags, *(f"{flags[0]} {note}" for note in notes)}
    return found
