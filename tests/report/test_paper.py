"""Tables and sentences for a paper."""

import io
import time

import pandas as pd
import pytest
from matplotlib import font_manager, ft2font
from matplotlib.figure import Figure
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax import progress
from rtmpt_jax.cli.main import app
from rtmpt_jax.journal import numbers
from rtmpt_jax.plots import fonts

pytestmark = pytest.mark.usefixtures("unoptimised")
MINUS = "\N{MINUS SIGN}"


def test_digits_follow_the_uncertainty():
    summary = pd.DataFrame(
        [
            ("probability", "g", 0.6234, 0.55, 0.7012, False),
            ("time_minus", "g", 1234.56, 1190.2, 1280.9, True),
            ("coefficient", "g: x", -0.0004, -0.0123, 0.0111, False),
        ],
        columns=["quantity", "name", "median", "hdi_low", "hdi_high", "mostly_prior"],
    )
    assert rtmpt.table(summary).cells.rows == [
        ["Probability", "g", ".62 [.55, .70]"],
        ["Time, minus outcome (ms)", "g", "1235 [1190, 1281]\N{DAGGER}"],
        ["Coefficient", "g: x", f"0.000 [{MINUS}0.012, 0.011]"],
    ]
    factors = [numbers.bayes_factor(*x) for x in ((3.14,), (0.0123,), (254, True), (1e9,))]
    assert factors == ["3.1", "0.012", "> 250", "> 1,000"]


def test_labels_stay_text():
    made = rtmpt.table(pd.DataFrame({"model": [r"[a](b) <i>&$%_\input|"], "value": [1.0]}))
    assert "[a](b) &lt;i&gt;&amp;$%_" in made.html()
    assert r"{[}a{]}(b) $<$i$>$\&\$\%\_\textbackslash{}input$|$ & 1 \\" in made.latex()
    assert r"| [a]\(b) \<i>\&\$%\_\\input\| |" in made.markdown()


def test_a_fit_as_a_table_and_in_a_notebook(fit, tmp_path):
    made = rtmpt.table(fit)
    assert made.cells.headings == ["Quantity", "Parameter", "a", "b", "all"]
    median = fit.summary().set_index(["quantity", "group"])["median"]["motor_time", "b"]
    assert made.cells.rows[3][3].startswith(f"{median:.0f} [")
    assert made.cells.rows[3][3] in fit._repr_html_()
    made.save(tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text(encoding="utf-8") == made.latex() + "\n"
    with pytest.raises(rtmpt.InputError, match="html for Word"):
        made.save(tmp_path / "table.docx")


def test_results_from_the_shell(fit, tmp_path):
    fit.write(tmp_path / "fit")
    command = ["results", str(tmp_path / "fit"), "--out", str(tmp_path / "paper")]
    command += [f"--contrast={x}" for x in ("d ~ group", "d- in a / d+ in a", "d in a > d in b")]
    assert CliRunner().invoke(app, command).exit_code == 0
    text = (tmp_path / "paper/results.md").read_text(encoding="utf-8")
    effect = rtmpt.contrast(fit, "d in a - d in b")["median"][0]
    for part in (
        f"The effect of group on d (a {MINUS} b) was {effect:.2f}, 95% HDI [",
        "a difference from 1.",
        "The order d in a > d in b had a posterior probability",
        "at least 200 iterations, which were discarded",
        "t/no = (1-d)",
    ):
        assert part in text
    assert {"results.tex", "results.html", "tree.pdf"} < {x.name for x in tmp_path.glob("paper/*")}
    assert "there already" in CliRunner().invoke(app, command).stderr


@pytest.mark.filterwarnings("error")
def test_a_letter_that_the_usual_font_lacks(monkeypatch):
    other, letter = font_manager.findfont("STIXGeneral"), "\N{HIRAGANA LETTER NO}"
    assert not ft2font.FT2Font(font_manager.findfont("DejaVu Sans")).get_char_index(ord(letter))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [other])
    figure = Figure()
    figure.add_subplot().set_yticks([0], [letter])
    fonts.with_fonts(figure).savefig(io.BytesIO())


def test_only_a_long_analysis_shows_progress(monkeypatch, capsys):
    with progress.working("Quick"):
        progress.note_share(0.5)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    with progress.working("Slow"):
        time.sleep(0.3)
        with progress.working("Inner"):
            pass
    assert capsys.readouterr().err.split() == ["Slow", "Inner"]
