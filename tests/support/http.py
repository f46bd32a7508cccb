"""curl, as the client of an HTTP port."""

import json
import subprocess

from tests.support.programs import program


def curl(url, body=None, *flags):
    """The status, and the JSON of the reply if there is one."""
    command = [program("curl"), "--silent", "--noproxy", "*", "-w", "\n%{http_code}", *flags, url]
    if body is not None:
        command += ["--data-binary", "@-"]
        body = json.dumps(body) if isinstance(body, dict | list) else body
        body = body.encode() if isinstance(body, str) else body
    reply, _, status = subprocess.run(command, input=body, capture_output=True).stdout.rpartition(
        b"\n"
    )
    return int(status), json.loads(reply) if reply else None
