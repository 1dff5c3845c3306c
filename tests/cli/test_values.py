"""Flags' values as people type them."""

import pytest

from autosched.cli.parser import make_parser


def parsed(flag, text):
    return getattr(make_parser().parse_args(["tune", "net.onnx", f"--{flag}={text}"]), flag)


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (5400, ["1h30", "1h30m", "1H 30", "1.5h", "1,5h", "1 hour 30 minutes", "1 hr, 30 min.", "1:30:00", "30m1h"]),
        (300, ["5 mins", "5m", " 5 Minutes ", "5\N{NO-BREAK SPACE}min", "300"]),
        (3600, ["1 hour", "1hr"]),
        (30, ["30sec", "30 seconds", ".5m", "30000ms"]),
        (3690, ["1h1m30", "1 hour and 90 s"]),
        (86400, ["1d", "1 day"]),
    ],
)
def test_a_time_is_read_in_any_usual_spelling(seconds, spellings):
    assert [parsed("time", each) for each in spellings] == [seconds] * len(spellings)


def test_counts_engines_and_paths_are_read_in_any_usual_spelling(monkeypatch, tmp_path):
    assert {parsed("trials", each) for each in ("2000", "2,000", "2_000", "2 000", "2k", "2K", " 2000\r")} == {2000}
    assert parsed("against", "ONNXRuntime") == "onnxruntime"
    assert parsed("tracker", " [::1]:9190 ") == ("::1", 9190)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert parsed("records", "~/a") == parsed("inputs", "~/a") == f"{tmp_path}/a"


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        ("time", "1:30", "ambiguous: write 1h30m or 1m30s"),
        ("time", "1h90", "ambiguous: give 90 a unit"),
        ("time", "30s5", "ambiguous: give 5 a unit"),
        ("time", "1,500s", "ambiguous: its comma"),
        ("time", "1 30", "not a time"),
        ("time", "1.2.3s", "not a time"),
        ("time", "1 month", "not a time"),
        ("time", "-5m", "not a time"),
        ("time", "", "not a time"),
        ("trials", "1,5", "not a whole number"),
        ("trials", "2.000", "not a whole number"),
        ("threads", "0", "1 or more"),
        ("shape", "x=-1x3", "leaves a size open"),
        ("shape", "x=(None, 3)", "leaves a size open"),
        ("shape", "ids=1x16,mask=1x16", "Repeat the flag"),
        ("shape", "x=1,,3", "not a shape"),
    ],
)
def test_an_ambiguous_or_wrong_value_is_refused_with_the_cause(flag, text, cause, capsys):
    with pytest.raises(SystemExit):
        parsed(flag, text)
    assert cause in capsys.readouterr().err
