from pathlib import Path

import pytest

from streamcl.errors import BadOption
from streamcl.service.config import Config, Security, Storage, read_settings
from streamcl.service.core.settings import Defaults


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "c.toml").write_text('state = "here"\n[defaults]\nfrom = "base"')
    config = read_settings(Config, tmp_path / "c.toml")
    assert (config.state, config.defaults.copy_of) == (tmp_path / "here", "base")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("lisen = 'x'", "lisen"),
        ("state = 5", "state"),
        ("[storage]\nsync = 'no'", "storage.sync"),
        ("[storage]\ncheckpoint_interval_s = nan", "checkpoint_interval_s"),
        ("[limits]\nmodels = 0", "limits.models"),
        ("[defaults.options]\nrule = 'magic'", "magic"),
        ("[security]\nkey = 'k'", "clients"),
        ("listen = ", "c.toml"),
    ],
)
def test_a_faulty_setting_is_named(tmp_path, text, named):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(BadOption, match=named):
        read_settings(Config, tmp_path / "c.toml")


def test_the_environment_overrides_the_file(tmp_path):
    (tmp_path / "c.toml").write_text('state = "here"\nhttp = "h:1"\n[storage]\nsync = true')
    environment = {
        "STREAMCL_STATE": "there",
        "STREAMCL_HTTP": "",
        "STREAMCL_INSECURE": "1",
        "STREAMCL_SUB_CONNECT": "ipc://a, ipc://b",
        "STREAMCL_STORAGE_SYNC": "False",
        "STREAMCL_STORAGE_CHECKPOINT_INTERVAL_S": "5",
        "STREAMCL_DEFAULTS_FROM": "7",
        "STREAMCL_DEFAULTS_OPTIONS": '{snapshots = ["film"]}',
        "STREAMCL_SECURITY_KEY": "/keys/server.key",
        "STREAMCL_SECURITY_CLIENTS": "/keys/clients",
    }
    assert read_settings(Config, tmp_path / "c.toml", environment) == Config(
        state=Path.cwd() / "there",
        http="h:1",
        insecure=True,
        sub_connect=("ipc://a", "ipc://b"),
        storage=Storage(sync=False, checkpoint_interval_s=5),
        defaults=Defaults(copy_of="7", options={"snapshots": ["film"]}),
        security=Security(Path("/keys/server.key"), Path("/keys/clients")),
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("STREAMCL_LIMITS_MODELS", "0"),
        ("STREAMCL_STORAGE_SYNC", "perhaps"),
        ("STREAMCL_DEFAULTS_KIND", "clusterer"),
        ("STREAMCL_DEFAULTS_OPTIONS", '{rule = "magic"}'),
        ("STREAMCL_SECURITY_KEY", "with no clients"),
    ],
)
def test_a_faulty_variable_is_named(name, text):
    with pytest.raises(BadOption, match=name):
        read_settings(Config, None, {name: text})


def test_only_a_misspelt_variable_gets_a_warning(caplog):
    others = dict.fromkeys(["STREAMCL_KEY", "STREAMCL_SERVER_KEY", "STREAMCL_SERVICE_HOST"], "x")
    assert read_settings(Config, None, others | {"STREAMCL_LISTN": "x"}) == Config()
    assert [message.split()[-1] for message in caplog.messages] == ["STREAMCL_LISTEN?"]
