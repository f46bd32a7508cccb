"""HTTP beside aiohttp's bare echo and `feed`: python -m benchmarks.service.http

The two of each pair take turns, and each figure is the median of the rounds. `feed`'s start-up is
left out, by taking off its time for a short file.
"""

import argparse
import json
import socket
import subprocess
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
from aiohttp import web

from benchmarks.harness.samples import samples
from benchmarks.harness.service import STREAMCL, Service, http_adapter
from benchmarks.service.peers import FEATURES, running

ROWS, FEW, LINES_PER_WRITE, CALLS = 50_000, 1000, 5000, 1000


def echo(say):
    async def respond(request):
        return web.Response(body=await request.read(), content_type="application/json")

    app, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
    app.router.add_post("/v1/predict", respond)
    say(f"http://127.0.0.1:{listener.getsockname()[1]}")
    web.run_app(app, sock=listener, access_log=None, print=None)


def posted_s(url, path, bodies):
    """The time of each POST, over one connection."""
    connection, times = HTTPConnection(url.removeprefix("http://")), []
    for body in bodies:
        began = time.perf_counter()
        connection.request("POST", path, body)
        reply = connection.getresponse()
        content = reply.read()
        times.append(time.perf_counter() - began)
        assert reply.status < 300, content
    connection.close()
    return times


def fed_s(service, file, model):
    began = time.perf_counter()
    flags = ["--target", "y", "--connect", service.endpoint, "--model", model]
    subprocess.run([*STREAMCL, "feed", file, *flags], check=True, capture_output=True)
    return time.perf_counter() - began


def main(rounds):
    xs, ys = samples(ROWS, features=FEATURES)
    xs = [{name: round(value, 4) for name, value in x.items()} for x in xs]
    pairs = [*zip(xs, ys, strict=True)]
    rows = [",".join([*xs[0], "y"]), *(",".join([*map(str, x.values()), y]) for x, y in pairs)]
    fields = [",".join([*(f"{k}={v}" for k, v in x.items()), f'y="{y}"']) for x, y in pairs]
    figures = []
    with (
        TemporaryDirectory() as home,
        Service(Path(home)) as service,
        http_adapter(service.endpoint) as url,
        running(echo) as echo_url,
    ):
        Path(home, "all.csv").write_text("\n".join(rows))
        Path(home, "few.csv").write_text("\n".join(rows[: FEW + 1]))
        for at in range(rounds):
            lines = [f"lines{at},unit=7 {each} {n}" for n, each in enumerate(fields)]
            starts = range(0, ROWS, LINES_PER_WRITE)
            writes = ["\n".join(lines[n : n + LINES_PER_WRITE]).encode() for n in starts]
            written = ROWS / sum(posted_s(url, "/api/v2/write", writes))
            whole, few = (fed_s(service, f"{home}/{n}.csv", f"{n}{at}") for n in ("all", "few"))
            asks = [json.dumps({"model": f"lines{at}", "x": x}).encode() for x in xs[:CALLS]]
            ours, bare = (
                1e6 * np.median(posted_s(u, "/v1/predict", asks)) for u in (url, echo_url)
            )
            with service.client(f"lines{at}") as client:
                direct = 1e6 * np.median(
                    [timeit(partial(client.predict, x), number=1) for x in xs[:CALLS]]
                )
            figures.append((ours, bare, direct, written, (ROWS - FEW) / (whole - few)))
    ours, bare, direct, written, fed = np.median(figures, axis=0)
    print(f"A prediction: {ours:.0f} us, {ours / bare:.2f} times the echo's {bare:.0f} us")
    print(f"The same through `Client`, with no HTTP: {direct:.0f} us")
    print(f"Line protocol: {written:,.0f} samples/s, {written / fed:.0%} of feed's {fed:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each takes about 10 s")
    main(parser.parse_args().rounds)
