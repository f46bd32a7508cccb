"""The cache of compiled kernels, when neither the install folder nor a home can be written.

A file stands where each folder would have to be made, which stops root too.
"""

import os
import subprocess
import sys

import pytest

KERNEL = """
from streamcl.numerics.jit import entry

@entry
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    """Runs a kernel in a new process. Returns whether it came from the cache."""
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    kept = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    environment = kept | {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}

    def start():
        command = [sys.executable, tmp_path / "kernel.py"]
        answer, hits = subprocess.check_output(command, env=environment).split()
        assert answer == b"42"
        return hits == b"1"

    return start


def test_they_go_to_a_private_temporary_folder_and_never_to_a_shared_one(start, tmp_path):
    assert [start(), start()] == [False, True]
    (tmp_path / f"streamcl-kernels-{os.geteuid()}").chmod(0o777)
    assert not start()


DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "zeroed within": lambda content: content.replace(b"\x7fELF", bytes(4)),
}


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [("nbi", "emptied"), ("nbi", "zeroed"), *(("nbc", damage) for damage in DAMAGE)],
)
def test_a_damaged_file_is_compiled_and_cached_again(start, tmp_path, suffix, damage):
    assert not start()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [start(), start()] == [False, True]


def test_a_kernel_runs_when_its_file_cannot_be_written(start, tmp_path):
    assert not start()
    (file,) = tmp_path.rglob("*.nbc")
    file.unlink()
    file.mkdir()
    assert not start()
