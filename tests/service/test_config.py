import pytest

from streamcl.errors import BadOption
from streamcl.service.config import read_config


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "c.toml").write_text('state = "here"\n[defaults]\nfrom = "base"')
    config = read_config(tmp_path / "c.toml")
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
        read_config(tmp_path / "c.toml")
