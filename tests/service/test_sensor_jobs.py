"""Forecasts, life left, windows and alarms, through a real service that is killed midway."""

import numpy as np

SMALL = {"hidden": [8], "random_features": 32}
JOBS = {
    "forecast": ("regressor", SMALL | {"forecast": ["wear"], "ahead": [1, 3], "seasons": [200]}),
    "life": ("regressor", SMALL | {"window": 8, "hop": 1}),
    "vibration": ("classifier", SMALL | {"window": 32}),
    "alarms": ("detector", {"normal": 100}),
}


def run_machine(client, job, number):
    wear = np.linspace(0, 1, 150) + np.random.default_rng(number).normal(0, 0.01, 150)
    times = [200.0 * number + step for step in range(150)]
    futures = [[{"load": time % 7}] * 2 for time in times] if job == "forecast" else None
    xs = [{"wear": w} for w in wear]
    answers = client.observe_many(xs, times=times, detail=True, futures=futures)
    if job == "life":
        assert client.label_event(times[-1], cap=100) > 100
    if job == "vibration":
        assert client.label_span(times[0], times[-1], f"state {number % 2}") > 0
    client.flush()
    return answers


def test_each_answers_after_a_kill_as_if_there_had_been_none(service):
    expected = {}
    for job, (kind, options) in JOBS.items():
        with service.client(f"{job} killed") as killed, service.client(job) as unbroken:
            for client in (killed, unbroken):
                client.create(kind, options)
                for number in range(2):
                    run_machine(client, job, number)
            expected[job] = run_machine(unbroken, job, 2)
    service.kill()
    service.start()
    for job, answers in expected.items():
        assert answers[-1].ready
        with service.client(f"{job} killed") as client:
            assert run_machine(client, job, 2) == answers
