import subprocess
import sys

from tests.support.commands import run


def test_it_starts_without_the_heavy_imports():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    code += "from streamcl.commands.main import main; main()"
    loaded = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True).split()
    assert "streamcl.commands.evaluate" in loaded  # Help loads every command.
    assert "typer" in loaded
    assert not {"numpy", "numba", "river", "torch", "prometheus_client"} & set(loaded)


def test_version():
    assert run("--version").stdout.startswith("streamcl 0.")


def test_bad_input_is_one_line_with_no_escape_codes():
    done = run("evaluate", "\x1b[31mabsent\n.csv", "--target", "y", status=1)
    assert done.stderr == "error: cannot read \\x1b[31mabsent\\n.csv: No such file or directory\n"


def test_no_service_is_one_line(tmp_path):
    done = run("status", "--connect", f"ipc://{tmp_path}/none", "--timeout", "0.2", status=1)
    assert done.stderr.count("\n") == 1
    assert f"ipc://{tmp_path}/none" in done.stderr


def test_the_shell_completes_commands_and_options(monkeypatch):
    monkeypatch.setenv("_STREAMCL_COMPLETE", "complete_bash")
    for words, completed in [("streamcl ev", "evaluate"), ("streamcl feed --tar", "--target")]:
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(words.count(" ")))
        assert run().stdout.split() == [completed]
