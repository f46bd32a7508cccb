"""CURVE key files: NAME.key holds a secret key and NAME.pub its public key, as Z85 text."""

import os
import re
from pathlib import Path

import zmq

from streamcl.errors import BadFile

SECRET, PUBLIC = "streamcl-secret-key-1", "streamcl-public-key-1"
"""The first word of a key file. It keeps one kind of key from being taken for the other."""

Z85_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")
_FILE_BYTES_MAX = 256


def write_pair(stem: Path) -> str:
    """Make `stem`.key and `stem`.pub, and return the public key. No key is ever overwritten."""
    public, secret = (key.decode() for key in zmq.curve_keypair())
    files = {
        Path(f"{stem}.key"): (SECRET, secret, 0o600),
        Path(f"{stem}.pub"): (PUBLIC, public, 0o644),
    }
    for path in files:
        if path.exists():
            raise FileExistsError(f"{path} exists; choose another name, or remove it first")
    for path, (form, key, mode) in files.items():
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
            file.write(f"{form} {key}\n")
    return public


def read_key(path: str | os.PathLike[str], form: str) -> bytes:
    """Read a key of the form SECRET or PUBLIC."""
    with open(path, encoding="ascii", errors="replace") as file:
        found, _, key = file.read(_FILE_BYTES_MAX).strip().partition(" ")
    if found != form or not Z85_KEY.fullmatch(key):
        wanted, suffix = ("secret", ".key") if form == SECRET else ("public", ".pub")
        raise BadFile(
            f"{os.fspath(path)} is not a {wanted} key; give the {suffix} file that "
            "`streamcl keygen` wrote"
        )
    return key.encode()
