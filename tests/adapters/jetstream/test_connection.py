"""Credentials and TLS, against real servers that insist on them."""

import asyncio
import base64
import json
import os
import ssl
import subprocess
import sys

import nkeys
import pytest
from streamcl_adapters.jetstream.config import FleetConfig, Nats, read_fleet_settings
from streamcl_adapters.jetstream.connection import connected

from benchmarks.harness.fleet import Cluster
from benchmarks.harness.ports import reserve_port
from streamcl.errors import BadOption
from tests.support.programs import program


def connect(urls, insecure=False, **settings):
    async def attempt():
        async with connected(Nats(tuple(urls), **settings), "test", insecure) as connection:
            await connection.client.flush(60)
            return connection.client.is_connected

    return asyncio.run(attempt())


def server(home, config):
    return Cluster(home, program("nats-server"), size=1, config=config)


def key_pair(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def token(issuer, subject, kind):
    """A NATS JWT."""

    def text(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    limits = {"subs": -1, "data": -1, "payload": -1}
    details = {"user": limits, "account": {"limits": limits | {"conn": -1}}}.get(kind, {})
    claims = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    claims["nats"] = {"type": kind, "version": 2, **details}
    parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, claims)
    signed = b".".join(text(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + text(issuer.sign(signed))).decode()


def test_a_password_or_an_nkey_gets_in_and_a_wrong_one_is_named_but_not_shown(tmp_path):
    user = key_pair(nkeys.PREFIX_BYTE_USER)
    (tmp_path / "seed").write_bytes(user.seed + b"\n")
    users = f'{{user: robot, password: right}}, {{nkey: "{user.public_key.decode()}"}}'
    with server(tmp_path, f"authorization {{users: [{users}], timeout: 60}}") as nats:
        assert connect(nats.urls, user="robot", password="right")
        assert connect(nats.urls, nkey=tmp_path / "seed")
        with pytest.raises(OSError, match="Authorization Violation") as failure:
            connect([nats.urls[0].replace("//", "//robot:hunter2@")])
        assert "hunter2" not in str(failure.value)


def test_credentials_leave_loopback_in_clear_text_only_when_insecure(tmp_path, caplog):
    with server(tmp_path, "authorization {user: robot, password: right, timeout: 60}") as nats:
        # Written short, the same address does not count as loopback.
        url = nats.urls[0].replace("127.0.0.1", "127.1")
        login = {"user": "robot", "password": "right"}
        files = [{name: tmp_path / "unread"} for name in ("credentials", "nkey")]
        for settings in (login, {"token": "right"}, *files):
            with pytest.raises(BadOption, match="clear text; set up TLS, or pass --insecure"):
                connect([nats.urls[0], url], **settings)
        with pytest.raises(BadOption, match="clear text") as refusal:
            connect([url.replace("//", "//robot:right@")])
        assert "right" not in str(refusal.value)
        assert connect([url], insecure=True, **login)
        assert "has no TLS" in caplog.text


def test_a_credentials_file_gets_in(tmp_path):
    operator, user = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_USER)
    accounts = [key_pair(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(2)]
    known = ", ".join(
        f'{a.public_key.decode()}: "{token(operator, a, "account")}"' for a in accounts
    )
    config = (
        f'operator: "{token(operator, operator, "operator")}"\nresolver: MEMORY\n'
        f"system_account: {accounts[0].public_key.decode()}\nresolver_preload: {{{known}}}"
    )
    (tmp_path / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{token(accounts[1], user, 'user')}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    with server(tmp_path, config) as nats:
        assert connect(nats.urls, credentials=tmp_path / "user.creds")


@pytest.fixture
def certificate(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=t"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def test_tls_can_come_before_the_greeting(certificate):
    """Debian's server is too old for `handshake_first`, so this one only greets and answers."""

    async def greet(reader, writer):
        writer.write(b'INFO {"max_payload": 1024, "tls_required": true}\r\n')
        async for line in reader:
            writer.write(b"PONG\r\n" * line.startswith(b"PING"))
        writer.close()

    async def attempt():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=context) as nats:
            urls = [f"tls://127.0.0.1:{nats.sockets[0].getsockname()[1]}"]
            settings = {"tls_ca": certificate[0], "tls_handshake_first": True}
            return await asyncio.to_thread(connect, urls, **settings)

    assert asyncio.run(attempt())


def test_tls_checks_both_ends_and_never_falls_back_to_clear_text(tmp_path, certificate):
    cert, key = certificate
    files = f'cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}"'
    with server(tmp_path / "tls", f"tls {{{files}, verify: true, timeout: 60}}") as nats:
        assert connect(nats.urls, tls_ca=cert, tls_cert=cert, tls_key=key)
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            connect(nats.urls, tls_cert=cert, tls_key=key)
    with server(tmp_path / "clear", "") as nats, pytest.raises(OSError, match="secure connection"):
        connect(nats.urls, tls_ca=cert)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("credentials", "no NATS credentials file"),
        ("nkey", "no NKey seed"),
        ("tls_ca", "give PEM files"),
        ("tls_cert", "both nats.tls_cert and nats.tls_key"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, request, setting, message):
    (tmp_path / "file").write_text("something else")
    with pytest.raises(BadOption, match=message):
        connect([f"nats://127.0.0.1:{reserve_port(request)}"], **{setting: tmp_path / "file"})


def test_an_address_that_is_wrong_or_deaf_is_named(request):
    for url in ("127.0.0.1:4222", "http://127.0.0.1:4222", "nats://127.0.0.1:port"):
        with pytest.raises(BadOption, match="nats://HOST:PORT"):
            connect([url])
    address = f"127.0.0.1:{reserve_port(request)}"
    with pytest.raises(OSError, match=f"cannot connect to NATS at {address}"):
        connect([f"nats://{address}"])


def test_options_override_the_file_and_are_checked(tmp_path):
    path = tmp_path / "fleet.toml"
    path.write_text('[nats]\nfleet = "hall"\nshards = 4\ncredentials = "user.creds"')
    nats = read_fleet_settings(FleetConfig, path, {}, {"fleet": None, "shards": 8}).nats
    assert (nats.fleet, nats.shards, nats.credentials) == ("hall", 8, tmp_path / "user.creds")
    for name, value in (("fleet", "a.*"), ("shards", 0)):
        with pytest.raises(BadOption, match=f"--{name}: "):
            read_fleet_settings(FleetConfig, None, {}, {name: value})


def test_without_the_extra_the_command_says_how_to_install_it():
    script = (
        "import sys; sys.modules['nats'] = None; from streamcl.commands.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "worker"], capture_output=True, text=True)
    assert done.returncode == 1
    assert 'pip install ".[fleet]"' in done.stderr
