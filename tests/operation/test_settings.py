import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from satbrief.errors import UsageError
from satbrief.settings import Settings, StationSettings, load_toml

EXAMPLE = Path(__file__).parents[2] / "config" / "satbrief.toml"


def keys_of(section):
    for name, field in section.model_fields.items():
        yield from keys_of(type(field.default)) if isinstance(field.default, BaseModel) else [name]


def test_the_example_has_every_key_and_its_values_are_the_defaults(tmp_path):
    lines = re.findall(r"^(?:\[.*|#\w+ = .*)", EXAMPLE.read_text(), re.M)
    assert {line[1:].split()[0] for line in lines} >= {*keys_of(Settings), *keys_of(StationSettings)} - {"stations"}
    defaults = [line.lstrip("#") for line in lines if "# example" not in line and "alt_m" not in line]
    assert Settings.model_validate(tomllib.loads("\n".join(defaults))) == load_toml(Settings, EXAMPLE) == Settings()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[detect]\nthreshold = true", "valid number"),
        ("[detect]\nthreshold = nan", "finite"),
        ("[Detect]\nthreshold = 0.5", "unknown key"),
        ("[detect]\nthreshold = 0,5", "line 2"),
        ('[metrics]\nlisten = "http://localhost:9464"', "HOST:PORT"),
        ('[link]\nsend_to = "127.0.0.1:5000"', "simulated"),
        ('[stations]\nname = "Troll"', "double brackets"),
        ("a = " + "[" * 5000, "TOML"),
        ("#" * (2 << 20), "limit"),
    ],
    ids=range(9),
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_toml(Settings, tmp_path / "settings.toml")


@given(
    st.sampled_from([name for name in Settings.model_fields if name != "stations"]),
    st.sampled_from(sorted(keys_of(Settings))),
    st.sampled_from(["0", "-1", "1e99", "inf", '""', '"~nobody/x"', '"\\u0000"', "[]", "[[1]]", "{}", "2020-01-01"]),
)
def test_any_value_is_taken_or_refused(tmp_path_factory, section, key, value):
    (path := tmp_path_factory.getbasetemp() / "any.toml").write_text(f"[{section}]\n{key} = {value}")
    try:
        assert isinstance(load_toml(Settings, path), Settings)
    except UsageError as error:
        refusal = str(error)
        assert section in refusal
