"""Libraries that are installed only on request."""

from importlib.util import find_spec

from streamcl.errors import BadInput

_LIBRARIES = {
    "bags": ("rosbags", "mcap"),
    "fleet": ("nats", "nkeys"),
    "http": ("aiohttp",),
    "mqtt": ("paho",),
    "onnx": ("onnx",),
    "xlsx": ("openpyxl",),
}


def require(extra: str) -> None:
    """Stop with the install command unless an extra is there. Call this before importing it."""
    for library in _LIBRARIES[extra]:
        if find_spec(library) is None:
            raise BadInput(
                f"this needs {library}, which is not installed; "
                f'in the streamcl checkout, run: pip install ".[{extra}]"'
            )
