"""Keys and roles, on every socket of a real service."""

import json
from contextlib import suppress

import pytest
import zmq

from benchmarks.harness.service import Service, connected, eventually
from streamcl.client import Client, Refused, Unreachable
from streamcl.service.auth import parse_clients
from streamcl.wire.keys import PUBLIC, SECRET, read_key, write_pair

X = {"rpm": 1.0}
LISTED = {"admin": "admin", "teacher": "teach", "robot": "predict", "leaver": "admin"}


class Guarded(Service):
    def __init__(self, home):
        config = "".join(f'{name} = "tcp://127.0.0.1:0"\n' for name in ("pull", "sub", "events"))
        super().__init__(
            home, config=config + '[security]\nkey = "server.key"\nclients = "clients"'
        )
        self.home = home
        self.public = {name: write_pair(home / name) for name in (*LISTED, "server", "stranger")}
        self.admit(LISTED)

    def admit(self, roles):
        lines = [f"{role} {self.public[name]} {name}" for name, role in roles.items()]
        (self.home / "draft").write_text("\n".join(["# who may connect", *lines]))
        (self.home / "draft").replace(self.home / "clients")

    def client_of(self, name, model="default", server="server", **options):
        keys = {"key": self.home / f"{name}.key", "server_key": self.home / f"{server}.pub"}
        return self.client(model, **keys, **options)

    def socket_of(self, name, kind, setting):
        keys = name and {
            "curve_secretkey": read_key(self.home / f"{name}.key", SECRET),
            "curve_publickey": read_key(self.home / f"{name}.pub", PUBLIC),
            "curve_serverkey": read_key(self.home / "server.pub", PUBLIC),
        }
        return connected(kind, self.addresses[setting], **keys or {})


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Guarded(tmp_path_factory.mktemp("guarded")) as service:
        yield service


@pytest.fixture
def guarded(running):
    running.admit(LISTED)
    return running


def refusal(call):
    try:
        call()
    except Refused as error:
        return error.code
    return None


def test_each_role_may_do_its_share_and_no_more(guarded, tmp_path):
    with guarded.client_of("robot") as robot, guarded.client_of("teacher") as teacher:
        assert refusal(lambda: robot.predict(X, id=1)) == "forbidden"  # It would make the model.
        assert refusal(teacher.drop) == "forbidden"
        teacher.learn(X, "a")
        teacher.flush()
        assert refusal(lambda: robot.learn(X, "b") or robot.flush()) == "forbidden"
        assert refusal(lambda: robot.observe(X)) == "forbidden"
        assert refusal(lambda: teacher.export_model(tmp_path / "copy.npz")) == "forbidden"
        assert refusal(lambda: teacher.import_model(__file__)) == "forbidden"
        assert teacher.observe(X).y == "a"
        assert robot.predict(X, id=1).y == "a"
        assert robot.status().samples == 1
        with pytest.raises(Refused) as closing:
            robot.close()
        assert closing.value.lost == {"forbidden": 2}
    with guarded.client_of("admin") as admin:
        assert refusal(admin.drop) is None


def test_strangers_are_refused_and_told_why(guarded):
    with guarded.client_of("stranger") as client, pytest.raises(Unreachable, match="refused this"):
        client.ping()
    assert guarded.public["stranger"] in guarded.log()
    with Client(guarded.endpoint, timeout_s=1) as client, pytest.raises(Unreachable, match="a key"):
        client.ping()
    misled = guarded.client_of("admin", server="stranger", timeout_s=1)
    with misled, pytest.raises(Unreachable, match="server key"):
        misled.ping()


def test_a_revoked_key_is_refused_on_its_live_connections(guarded):
    with (
        guarded.client_of("leaver") as leaver,
        guarded.client_of("admin", "news") as admin,
        guarded.socket_of("leaver", zmq.SUB, "events") as revoked,
        guarded.socket_of("robot", zmq.SUB, "events") as listed,
    ):

        def hears(subscriber):
            while subscriber.poll(0):
                subscriber.recv()
            admin.freeze()
            admin.freeze(False)
            return subscriber.poll(100)

        admin.create("classifier")
        for subscriber in (revoked, listed):
            subscriber.subscribe(b"")
            eventually(lambda subscriber=subscriber: hears(subscriber))
        leaver.ping()
        guarded.admit({name: role for name, role in LISTED.items() if name != "leaver"})
        assert eventually(lambda: refusal(leaver.ping)) == "forbidden"
        eventually(lambda: not hears(revoked))
        eventually(lambda: hears(listed))
        assert not hears(revoked)


@pytest.mark.parametrize(("kind", "setting"), [(zmq.PUSH, "pull"), (zmq.PUB, "sub")])
def test_the_lossy_inputs_take_only_from_keys_that_may_teach(guarded, kind, setting):
    def send(socket, model):
        request = {"op": "learn", "model": f"{setting} {model}", "x": X, "y": "a"}
        with suppress(zmq.Again):
            socket.send(json.dumps(request).encode(), zmq.DONTWAIT)

    with (
        guarded.socket_of(None, kind, setting) as plain,
        guarded.socket_of("stranger", kind, setting) as stranger,
        guarded.socket_of("robot", kind, setting) as robot,
        guarded.socket_of("teacher", kind, setting) as teacher,
        guarded.client_of("admin", f"{setting} teacher") as admin,
    ):
        senders = {"plain": plain, "stranger": stranger, "robot": robot, "teacher": teacher}
        eventually(
            lambda: [send(s, name) for name, s in senders.items()] and admin.status().samples > 9
        )
        names = [model.name for model in admin.models() if model.name.startswith(setting)]
    assert names == [f"{setting} teacher"]


def test_a_faulty_line_admits_nobody_and_a_key_listed_twice_gets_the_lesser_role(tmp_path):
    key, other = "#" * 40, "k" * 40
    content = f"admin {key}\n\npredict {key} robot\nowner {other}\nteach short".encode()
    roles, problems = parse_clients(content, tmp_path / "clients")
    assert roles == {key: "predict"}
    assert ["line 4" in problems[0], "line 5" in problems[1], len(problems)] == [True, True, 2]


def test_a_detector_answers_a_teacher_and_a_robot_may_not_accept_its_alarm(guarded):
    xs = [{"rpm": step % 7 + 50.0 * (step >= 80)} for step in range(100)]
    with guarded.client_of("admin", "pumps") as admin, guarded.client_of("robot", "pumps") as robot:
        admin.create("detector", {"normal": 64})
        with guarded.client_of("teacher", "pumps") as teacher:
            assert teacher.observe_many(xs)[-1].measured == xs[-1]
        assert refusal(robot.accept) == "forbidden"
        admin.accept()
        assert admin.status().alarms == []
