import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupath import Error
from gpupath.io.toml import read_toml

RIG = "Size-um = 0.5\n[[Scope]]\nFolder = 'C:\\new'\nend = \"\\r\\n\"\n[Scope.Properties]\nBit-Depth = 12\n"


def test_keys_are_made_plain_unless_they_are_the_user_s_own(tmp_path):
    (tmp_path / "r.toml").write_text(RIG, encoding="utf-8-sig", newline="\r\n")
    scope = {"folder": "C:\\new", "end": "\r\n", "properties": {"Bit-Depth": 12}}
    assert read_toml(tmp_path / "r.toml", ["properties"]) == {"size_um": 0.5, "scope": [scope]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nb = 0,5\n", "`b = 0,5`. Write decimals with a point"),
        ('a = "C:\\Users"\n', "Windows path in single quotes"),
        ('a = "C:\\new"', "Windows path in single quotes"),
        ('a = "data\\test.h5"', "Windows path in single quotes"),
        ("a = dark\n", "Put text in quotes"),
        ("a = True\n", "lower case"),
        ("a = \u201cdark\u201d\n", "straight quotes"),
        ("a-b = 1\nA_b = 2", "a_b twice"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text, encoding="utf-8")
    with pytest.raises(Error, match=message):
        read_toml(tmp_path / "r.toml")


@given(start=st.integers(0, len(RIG)), noise=st.binary(max_size=6))
def test_any_bytes_give_settings_or_an_error(tmp_path_factory, start, noise):
    path = tmp_path_factory.getbasetemp() / "fuzz.toml"
    path.write_bytes(RIG.encode()[:start] + noise + RIG.encode()[start + 1 :])
    try:
        assert isinstance(read_toml(path), dict)
    except Error as error:
        assert "fuzz.toml" in str(error)
