from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness.service import eventually
from streamcl import Prediction, Report
from streamcl.monitor.answers import QUIET_S, SERIES_MAX, SOURCES_MAX, LatestAnswers, answer_series
from streamcl.monitor.view import ModelView


def shown(service):
    """The answers' series, by their labels' values in order of the labels' names."""
    return {
        tuple(text for _, text in sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(service.get("/metrics"))
        for sample in family.samples
        if sample.name in ("streamcl_prediction", "streamcl_predicted_class")
    }


def test_the_latest_answers_are_shown_while_a_model_is_idle_and_go_with_it(start_service):
    service = start_service(config="[memory]\nidle_after_s = 0.5")
    with service.client("arm") as arm, service.client("joints") as joints:
        arm.learn_many([{"a": -1}, {"a": 1}] * 20, ["low", 'hi"gh'] * 20)
        joints.learn({"a": 1}, {"hip": 0.5, "knee": 2.5})
        arm.predict({"a": -1}, source="r2")
        high = arm.observe_many([{"a": -1}, {"a": 1}], source="r2")[-1].probabilities['hi"gh']
        y = joints.predict({"a": 1}).y
        expected = {('hi"gh', "arm", "r2"): high}
        both = expected | {("joints", "default", name): y[name] for name in y}
        assert shown(service) == both
        eventually(lambda: all(each.idle for each in arm.models()))
        arm.status()
        assert shown(service) == both
        joints.drop()
        assert shown(service) == expected


def test_answers_are_hidden_where_readings_are(start_service):
    service = start_service(config='http_hosts = ["proxy.example"]')
    service.ask({"op": "learn", "x": [1], "y": "k"})
    assert service.ask({"op": "predict", "x": [1]})["y"] == "k"
    assert shown(service) == {}
    service.ask({"op": "learn", "model": "meter", "x": [1], "y": 731.25})
    answer = service.ask({"op": "predict", "model": "meter", "x": [1]})["y"]
    assert '"meter"' in (page := service.get("/api/model?name=meter"))
    assert str(answer) not in page


def test_a_forecast_has_a_series_for_each_lead_within_the_limit():
    def series(y, leads=()):
        view = ModelView(
            name="m", report=Report(), answers={"s": (0, Prediction(y=y))}, leads=leads
        )
        return [(by["target"], by.get("lead"), value) for _, by, value in answer_series(view)]

    assert series({"kw": [3.0, 4.0]}, (1, 24)) == [("kw", "1", 3.0), ("kw", "24", 4.0)]
    assert series([3.0, 4.0]) == [("0", None, 3.0), ("1", None, 4.0)]
    assert len(series([0.0] * 2 * SERIES_MAX)) == SERIES_MAX


def test_only_a_quiet_source_makes_way_for_a_new_one():
    latest, answer = LatestAnswers(), Prediction(y=1.0)
    for number in range(2 * SOURCES_MAX):
        latest.note(str(number), answer, now=0)
    assert {*latest} == {*map(str, range(SOURCES_MAX))}
    for source in ("0", "new"):
        latest.note(source, answer, now=QUIET_S)
    assert {*latest} == {*map(str, range(SOURCES_MAX)), "new"} - {"1"}
