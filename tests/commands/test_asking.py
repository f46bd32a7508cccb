"""A labelling tool's side of a label budget, and the mending of a class, on a real service."""

from tests.support.commands import call
from tests.support.mqtt import Device, Mosquitto, bridging


def test_a_tool_hears_of_wanted_readings_over_mqtt_and_labels_them(remote, client, tmp_path):
    with Mosquitto(tmp_path) as broker, Device(broker) as device:
        device.subscribe("ask")
        given = "--broker", broker.url, "--topic", "pump", "--ask", "ask", *remote
        with bridging(*given, "--option", "label_budget=0.5"):
            for time in range(4):
                device.publish("pump", {"rpm": 900 + time, "time": time})
            first, second, _ = (device.hear()[1] for _ in range(3))
            assert (second["x"], second["time"], second["topic"]) == ({"rpm": 901}, 1, "pump")
            device.publish(first["topic"], {"id": first["id"], "y": "helthy"})
            device.publish("pump", {"rpm": 0})
            device.publish("pump", {"rpm": 0})
            assert device.hear()[1]["y"] == "helthy"
    *_, oldest = client.wanted()
    assert (oldest.id, oldest.x) == (second["id"], {"rpm": 901})
    client.label(oldest.id, "healthy")
    client.flush()
    said = call("rename", "helthy", "healthy", *remote).stdout
    assert "'helthy' is merged into 'healthy'" in said
    assert [(each.label, each.count) for each in client.status().classes] == [("healthy", 2)]
