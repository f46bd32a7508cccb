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
    """Call this before importing a module that needs the extra."""
    for library in _LIBRARIES[extra]:
        if find_spec(library) is None:
            raise BadInput(
                f"this needs {library}, which is not installed; "
                f'in the streamcl checkout, run: pip install ".[{extra}]"'
            )
