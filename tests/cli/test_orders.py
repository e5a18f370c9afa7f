import pytest
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax.analysis import orders
from rtmpt_jax.cli.main import app
from rtmpt_jax.samplers.run import Runner
from rtmpt_jax.storage.checkpoint import Checkpoint
from tests.cases import SMALL


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def test_the_command_resumes_and_its_folder_can_be_extended_reported_and_replaced(
    fit, trials, tmp_path, monkeypatch
):
    """The rivals are one model, so that they share the compiled code of other tests."""
    trials.to_csv(tmp_path / "trials.csv", index=False)
    models, out = [tmp_path / "a.eqn", tmp_path / "b&c.eqn"], tmp_path / "out"
    for path in models:
        path.write_text(SMALL.text)
    command = (
        "orders",
        tmp_path / "trials.csv",
        *models,
        "--out",
        out,
        "--kind",
        "exponential-normal",
    )

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(orders.Orders, "of", interrupt)
        assert invoke(*command).exit_code == 130
    monkeypatch.setattr(Runner, "begin", None)
    result = invoke(*command)
    assert (result.exit_code, result.stdout[:33]) == (0, "The data do not decide the order.")
    assert not list(out.glob("checkpoint*"))
    assert "already holds orders.json" in invoke(*command).stderr

    inner, before = sorted(out.glob("[12]_*")), (out / "orders.csv").read_text()
    assert invoke("extend", inner[1]).exit_code == 0
    assert (out / "orders.csv").read_text() != before
    assert invoke("report", out).exit_code == 0
    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.index("do not decide") < page.index("b&amp;c, exponential-normal")
    assert "--out" in invoke("report", *inner).stderr
    assert invoke("report", *inner, "--out", tmp_path / "both.html").exit_code == 0
    assert "has the most evidence" in (tmp_path / "both.html").read_text(encoding="utf-8")
    fit.write(out, overwrite=True)
    assert not [*out.glob("orders.*"), *out.glob("[12]_*"), *out.glob("*.html")]


def test_a_call_keeps_its_finished_fits_until_it_ends(trials, monkeypatch):
    arguments = {"a": SMALL, "b": SMALL}, trials
    options = {"kinds": "exponential-normal", "seed": 20, "progress": False}
    with monkeypatch.context() as patch:
        patch.setattr(orders.Orders, "of", None)
        with pytest.raises(TypeError):
            rtmpt.compare_orders(*arguments, **options)
    monkeypatch.setattr(Runner, "begin", None)
    monkeypatch.setattr(orders.Orders, "of", lambda fits, notes: fits)
    fits = rtmpt.compare_orders(*arguments, **options)
    assert [fit.converged for fit in fits.values()] == [True, True]
    fit, _ = fits.values()
    assert not Checkpoint(None, fit.bound, fit.settings).path.exists()


def test_a_kind_that_a_model_cannot_have_is_left_out_unless_it_was_asked_for(trials):
    models, options = {"a": SMALL, "b": SMALL}, {"formulas": ["d ~ 1", "d+ ~ 1"]}
    bounds, notes = orders._posed(models, trials, None, options)
    assert {rival.kind for rival in bounds} == set(orders.KINDS[:2])
    assert [note.split()[0] for note in notes] == list(orders.KINDS[2:])
    (bound, _) = orders._posed(models, trials, ["diffusion"], {"formulas": "d ~ 1"})[0].values()
    assert bound.formulas[0].target == "drift[d]"
    with pytest.raises(rtmpt.InputError, match="not for an estimated parameter"):
        rtmpt.compare_orders(models, trials, kinds="wald-normal", **options)
