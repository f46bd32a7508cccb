"""Tables with a row for each sensor's reading."""

import json

import pytest

from streamcl.errors import BadInput

READINGS = [(t, "load", 10.5 + t) for t in (0, 2, 4, 6)]
READINGS += [(1, "oil", 1.5), (4, "oil", 2.5), (2, "heat", 70.5), (5, "heat", 80.5)]
PAIRS = [
    ({"load": 12.5, "oil": 1.5}, 70.5),
    ({"load": 14.5, "oil": 2.5}, 70.5),
    ({"load": 16.5, "oil": 2.5}, 80.5),
]


def lines(form, readings=READINGS):
    return "".join(
        form.format(t=f"2024-03-01T10:00:0{t}Z", s=s, v=v) + "\n" for t, s, v in readings
    )


INFLUX = "#group,false,false,false,false,true,true\n,result,table,_time,_value,_field,host\n"
FORMS = {
    "in order of time": "time,sensor,value\n" + lines("{t},{s},{v}", sorted(READINGS)),
    "InfluxDB": "\n".join(
        INFLUX + lines(",,0,{t},{v},{s},a", part) for part in (READINGS[:4], READINGS[4:])
    ),
    "Home Assistant": "entity_id,state,last_changed\n"
    + lines("{s},{v},{t}", [(0, "oil", "unavailable"), *READINGS]),
    "a historian": "TagName;DateTime;Value;Quality\n" + lines("{s};{t};{v};Good"),
    "other names": "wann,was,wieviel\n" + lines("{t},{s},{v}"),
    "no header": lines("{t},{s},{v}"),
    "JSON": "".join(json.dumps({"ts": t, "name": s, "value": v}) + "\n" for t, s, v in READINGS),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_row_has_the_latest_of_every_sensor(read, form):
    found = read(FORMS[form], targets=["heat"])
    assert (found.pairs, found.bad, len(found.samples)) == (PAIRS, [], 4)


def test_the_clock_and_the_age_are_the_users_to_choose(read):
    found = read(FORMS["InfluxDB"], targets=["heat"], hints={"every": "heat", "max_age_s": 0.5})
    assert found.pairs == [({"load": 12.5}, 70.5), ({}, 80.5)]


def test_naming_its_own_columns_takes_it_as_it_is(read):
    assert read(FORMS["in order of time"], targets=["value"]).table.features == ["sensor"]
    unnamed = read(FORMS["in order of time"], targets=(), table={"labelled": False})
    assert unnamed.table.features == ["heat", "load", "oil"]


def test_a_table_with_readings_of_its_own_is_not_long(read):
    text = "time,name,load,state\n" + lines("{t},{s},{v},ok")
    assert "load" in read(text, targets=(), table={"labelled": False}).samples[0].x
    assert len(read(text, targets=(), table={"labelled": False}).samples) == len(READINGS)


def test_machines_are_never_mixed(read):
    text = FORMS["InfluxDB"] + lines(",,1,{t},{v},{s},b", [(3, "load", 0.5), (3, "heat", 9.5)])
    with pytest.raises(BadInput, match=r"'a' and 'b' of 'host'.*--source-column"):
        read(text, targets=["heat"])
    found = read(text, targets=["heat"], source_column="host")
    assert found.pairs == [PAIRS[0], ({"load": 0.5}, 9.5), *PAIRS[1:]]


def test_names_that_share_their_times_are_sensors_whatever_the_header_calls_them(read):
    readings = [(t, s, t * 7 % 5 + 0.5) for s in ("left", "right") for t in range(10)]
    found = read("Probe,At,Level\n" + lines("{s},{t},{v}", readings), (), labelled=False)
    assert (found.table.features, len(found.samples)) == (["left", "right"], 10)


def test_a_reading_with_no_time_is_a_bad_row(read):
    found = read(FORMS["in order of time"] + "soon,oil,9\n", targets=["heat"])
    assert (found.pairs, [row.line for row in found.bad]) == (PAIRS, [10])
