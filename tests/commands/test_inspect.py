import json

from streamcl import Classifier
from tests.support.commands import readings, run


def test_a_saved_model_is_described_and_damage_is_named(tmp_path):
    path = tmp_path / "arm.npz"
    model = Classifier(memory=70)
    model.learn_many(*readings(100))
    model.save(path)
    shown = run("inspect", path).stdout
    assert all(text in shown for text in ("classifier, 100 samples", "'a', 'b'", "memory=70"))
    path.write_bytes(path.read_bytes()[:-200])
    assert "arm.npz" in run("inspect", path, status=1).stderr


def test_the_state_folder_of_a_running_service(service):
    for name, count in (("arm", 50), ("leg", 60)):
        with service.client(name, kind="classifier") as client:
            client.learn_many(*readings(count))
    assert "'arm', 'leg'; choose one" in run("inspect", service.state, status=1).stderr
    described = json.loads(run("inspect", service.state, "--model", "leg", "--json").stdout)
    assert (described["samples"], described["features"]) == (60, ["a", "b"])
