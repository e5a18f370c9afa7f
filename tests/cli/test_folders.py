"""Nothing is lost or mixed up: two commands at once, a kill, a full disk, stale files."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax import files, folders
from rtmpt_jax.cli.main import app

HOLDER = """
import sys
from rtmpt_jax.folders import locked
with locked(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_second_command_is_refused_and_a_killed_one_blocks_nothing(tmp_path):
    command = ["fit", "detect_guess", "none.csv", "--out", str(tmp_path)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as first:
        first.stdout.readline()
        assert "Another command is at work" in CliRunner().invoke(app, command).stderr
        first.kill()
    assert "no file none.csv" in CliRunner().invoke(app, command).stderr


def test_a_fit_leaves_no_file_of_the_laws_that_it_replaces(regression, tmp_path):
    regression.write(tmp_path / "power")
    for name in (*folders.OF_LAWS, folders.REPORT, "mine.txt"):
        (tmp_path / name).touch()
    regression.write(tmp_path, overwrite=True)
    expected = {*folders.OF_A_FIT, "mine.txt"} - {folders.REPORT}
    assert {path.name for path in tmp_path.glob("[!.]*")} == expected


@pytest.mark.parametrize(("code", "remedy"), [(errno.ENOSPC, "Make room"), (errno.EACCES, "Close")])
def test_a_failed_write_gets_a_message_and_leaves_the_earlier_file(
    code, remedy, regression, tmp_path, monkeypatch
):
    def half_written(path, data):
        with path.open("wb") as file:
            file.write(data[:100])
        raise OSError(code, os.strerror(code))

    regression.save(tmp_path / "fit.nc")
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(rtmpt.InputError, match=remedy):
        regression.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    assert rtmpt.load(tmp_path).converged


def test_a_write_that_the_system_cuts_short_leaves_the_earlier_file(regression, tmp_path):
    resource = pytest.importorskip("resource")
    regression.save(tmp_path / "fit.nc")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(rtmpt.InputError, match="Make room"):
            regression.save(tmp_path / "fit.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert rtmpt.load(tmp_path).converged


def test_the_cache_loses_its_oldest_files(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(files, "_MOST_CACHED_BYTES", 25)
    for age in range(4):
        (tmp_path / str(age)).write_bytes(b"x" * 10)
        os.utime(tmp_path / str(age), (1000 - age, 1000 - age))
    files.prune_cache()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]


def test_labels_print_in_any_encoding(tmp_path):
    (tmp_path / "m.eqn").write_text("t ; a ; \u03b3\nt ; b ; (1-\u03b3)", encoding="utf-16")
    code = "from rtmpt_jax.cli.main import app; app()"
    command = [sys.executable, "-c", code, "inspect", tmp_path / "m.eqn"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"Processes: \u03b3" in printed
