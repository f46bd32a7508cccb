"""A model's life as numbered requests, with every kind of change in it."""

from functools import cache

from benchmarks.harness.samples import SMALL, samples, taught

XS, YS = samples(90, seed=5)


@cache
def _snapshot_name():
    return taught(XS[:31], YS[:31], SMALL).boundary("yard")


def life(model="default"):
    requests = [
        {"op": "learn", "x": XS[0], "y": YS[0]},
        {"op": "learn", "xs": XS[1:31], "ys": YS[1:31]},
        {"op": "checkpoint"},
        {"op": "boundary", "task": "yard"},
        {"op": "learn", "x": XS[31], "y": [["refused"]]},
        {"op": "learn", "xs": XS[31:50], "ys": YS[31:50]},
        {"op": "checkpoint"},
        {"op": "rollback", "to": _snapshot_name()},
        {"op": "learn", "xs": XS[50:70], "ys": YS[50:70]},
        {"op": "checkpoint"},
        {"op": "observe", "xs": XS[70:80], "times": [*range(10)], "durable": True},
        {"op": "label", "from": 2, "to": 7, "y": YS[70]},
        {"op": "learn", "xs": XS[80:], "ys": YS[80:]},
    ]
    return [
        request | {"model": model, "producer": "p", "seq": seq}
        for seq, request in enumerate(requests, start=1)
    ]


def deliver(rig, request):
    """Resend for as long as the refusal is transient, as a client does."""

    def settled():
        reply = rig.ask(request)
        return reply if reply["ok"] or not reply["error"]["retry"] else None

    return rig.work_until(settled)
