import subprocess
import sys

import pytest
from typer.testing import CliRunner

from rtmpt_jax.cli.main import app


@pytest.fixture
def data(tmp_path):
    (tmp_path / "t.csv").write_text(
        "id,tree,cat,rt\n1,lure,cr,500\n1,lure,cr,700\n2,target,hit,650\n"
    )
    return str(tmp_path / "t.csv")


def test_inspect(data):
    result = CliRunner().invoke(app, ["inspect", "detect_guess", data, "--column", "person=id"])
    assert result.exit_code == 0
    for text in (
        "target / hit -> old: do + (1-do)*g",
        "3 trials of 2 people",
        "600.0",
        "milliseconds",
    ):
        assert text in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--restrict", "do = x"], "there is no 'x'"),
        (["--column", "person"], "ROLE=NAME"),
        (["--sampler", "nuts"], "no sampler 'nuts'"),
        (["--prior", "rate_rate:g=1"], "no parameter 'g'"),
        (["--prior", "probit_sd=-1"], "must be positive"),
        (["--priors", "flat"], "'default' or 'paper'"),
        (["--priors", "paper", "--prior", "time_high=1"], "two priors"),
        (["--prior", "time_low=5"], "between 0 and time_high"),
        (["--prior", "motor_mean=500"], "priors are in seconds"),
        (["--seed", "-1"], "seed must be"),
        (["--out", "{data}/below"], "Cannot write"),
    ],
)
def test_bad_input_exits_with_2(options, message, data, tmp_path):
    command = ["fit", "detect_guess", data, "--column", "person=id", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, command + [option.format(data=data) for option in options])
    assert result.exit_code == 2
    assert message in result.stderr


def test_help_needs_no_jax():
    code = "import sys, rtmpt_jax.cli.main; assert 'jax' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_extreme_time_is_named_before_any_fit(tmp_path):
    rows = "".join(f"1,lure,cr,{rt}\n" for rt in (500, 600, 30_000))
    (tmp_path / "t.csv").write_text("person,tree,cat,rt\n" + rows)
    command = ["inspect", "detect_guess", str(tmp_path / "t.csv")]
    assert "allows for lapses" in (text := CliRunner().invoke(app, command).stdout)
    assert "row 4 (30000 ms)" in text
    assert "row 4 (30.0 s)" in CliRunner().invoke(app, [*command, "--no-contaminants"]).stdout


def test_laws_do_not_replace_a_fit_in_one_of_their_folders(data, tmp_path):
    (tmp_path / "power").mkdir()
    (tmp_path / "power/fit.nc").write_text("earlier")
    options = ["--formula", "rt ~ x", "--laws", "x", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, ["regress", data, *options])
    assert result.exit_code == 2
    assert "power already holds fit.nc" in result.stderr
