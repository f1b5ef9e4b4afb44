import json
import shlex
from pathlib import Path

import pytest

from luxfix.methods import registry


@pytest.fixture(autouse=True)
def quick_methods(monkeypatch):
    """The slower methods have their own tests."""
    monkeypatch.setattr(registry, "method_names", lambda: ["twin", "trilateration"])


@pytest.mark.slow
def test_the_demo_ends_in_a_table_a_report_and_commands_that_work(run, monkeypatch):
    outcome = run("demo")
    assert outcome.code == 0
    assert "trilateration" in outcome.out
    monkeypatch.chdir("luxfix-demo")
    assert Path("report.html").read_text(encoding="utf-8").count("<img") == 3
    commands = [shlex.split(line)[1:] for line in outcome.out.splitlines() if line.startswith("  luxfix ")]
    assert [run(*command).code for command in commands] == [0] * 5
    assert json.loads(run("evaluate", "drive.lfx", "test.csv", "--json").out)["median_m"] < 0.08
    scores = json.loads(run("evaluate", "office.lfx", "test.csv", "--json").out)
    assert scores["median_m"] < 0.1
    assert scores["repeated_rows"] == 0

    assert run("demo", "-o", ".").code == 0
    Path("office.toml").write_text("# my own room")
    assert "office.toml is not as luxfix demo left it" in run("demo", "-o", ".").err
    assert Path("office.toml").read_text() == "# my own room"


def test_the_demo_spares_a_real_survey(run):
    Path("survey.csv").write_text("a day's work")
    assert run("demo", "-o", ".").code == 2
    assert Path("survey.csv").read_text() == "a day's work"
