"""A robot's process: it makes the `Client` calls that come on standard input, a JSON line each."""

import json
import subprocess
import sys

from streamcl.client import Client, Refused, Unreachable


class Robot:
    """`lost` sums what its errors have reported, over all its boots."""

    def __init__(self, endpoint, **options):
        self._command = [sys.executable, "-P", __file__, endpoint, json.dumps(options)]
        self.lost = {}

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command, text=True, bufsize=1, **pipes)
        return self

    def __exit__(self, *exception):
        with self._process:
            self._process.kill()

    def reboot(self):
        self.__exit__()
        self.__enter__()

    def call(self, method, *arguments, **options):
        """Whether it returned with no error."""
        print(json.dumps([method, arguments, options]), file=self._process.stdin)
        lost = json.loads(self._process.stdout.readline())
        for code, count in (lost or {}).items():
            self.lost[code] = self.lost.get(code, 0) + count
        return lost is None


if __name__ == "__main__":
    client = Client(sys.argv[1], **json.loads(sys.argv[2]))
    for line in sys.stdin:
        method, arguments, options = json.loads(line)
        try:
            getattr(client, method)(*arguments, **options)
            print("null", flush=True)
        except (Refused, Unreachable) as error:
            print(json.dumps(getattr(error, "lost", {})), flush=True)
