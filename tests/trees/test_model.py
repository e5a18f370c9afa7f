import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtmpt_jax import InputError, Model, Priors
from rtmpt_jax.parameters.means import Density
from rtmpt_jax.times.process.exponential import TIMES
from rtmpt_jax.trees.lowering import lower, plain_copies, unidentified_by_counts
from tests.cases import AWKWARD, planned

ROWS = [("old", "hit", "d"), ("old", "hit", "(1-d)*g"), ("old", "miss", "(1 - d) * (1 - g)")]


@pytest.mark.parametrize("separator", [";", " ; ", ",", " ", "\t"])
@pytest.mark.parametrize(
    "first", ["", "3\n", "7\n", "# note\n", "My model\n", "tree category equation\n"]
)
def test_eqn_dialects(separator, first):
    model = Model.from_text(first + "\r\n".join(separator.join(row) for row in ROWS))
    assert [(p.tree, p.category, str(p)) for p in model.paths] == [
        (tree, category, path.replace(" ", "")) for tree, category, path in ROWS
    ]
    assert model.responses == ("all",)


def test_mdl_counts_categories_through_unequal_trees():
    model = Model.from_text(
        "a*b ; 0\na*(1-b) ; 1\n(1-a) ; 1\n# next\nb, 0\n1-b, 1\nconst: b = .5\nsuppress: b-, b+"
    )
    assert model.categories == (("0", "0"), ("0", "1"), ("0", "2"), ("1", "3"), ("1", "4"))
    assert list(model.response_of.values()) == ["0", "1", "1", "0", "1"]
    assert model.parameters == ("a", "a-", "a+", "motor[0]", "motor[1]")


def test_a_file_saved_with_every_cell_quoted():
    text = '"t";"a";"d"\n"t";"b";"1-d"\n"resp: t";"a";"left"\n"resp: t";"b";"right"'
    assert Model.from_text(text).responses == ("left", "right")


@pytest.mark.parametrize("line", ["{} ; {}", "{},{}", "{}\t{}", '"{}";"{}"', '"{}"\t"{}"'])
def test_mdl_dialects(line):
    rows = [("d +\t(1-d)*g", "old"), ("(1-d)*(1-g)", "new")]
    model = Model.from_text("\n".join(line.format(*row) for row in rows))
    assert [str(path) for path in model.paths] == ["d", "(1-d)*g", "(1-d)*(1-g)"]
    assert list(model.response_of.values()) == ["old", "new"]


def test_numeric_codes_that_recur_pick_the_response():
    assert Model.from_text("a;0;d\na;1;1-d\nb;0;g\nb;1;1-g").responses == ("0", "1")


def test_paths_stay_as_written():
    model = Model.from_text("g*d + (1-g)*d\n(1-d)*(2*u*(1-u) + u^2)\n(1-d)*(1-u)^2")
    expected = ["g*d", "(1-g)*d", "2*(1-d)*u*(1-u)", "(1-d)*u*u", "(1-d)*(1-u)*(1-u)"]
    assert [str(path) for path in model.paths] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t;a;d\nt;b;(1-d)*g", "line 1 to line 2.*sum to 1"),
        ("t;a;d\n\nt;b;(1-d", "line 3"),
        ("t;a;d\nt;b;__import__('os').getcwd()", "line 2"),
        ("a\nb\n1-a-b", "line 3.*two nodes"),
        ("t;a;d\nt;b;1-d\nresp: t;c;left", "line 3.*no category 'c'"),
        ("t;a;d\nt;b;1-d\nresp: t;a;left", "line 2.*no response"),
        ("(" * 50 + "a" + ")" * 50, "nested"),
        ("(a+(1-a))^30", "limit"),
        ("t;a;d;a remark\nt;b;1-d;another", "line 1.*EQN.*remark with '#'"),
        ("# nothing", "no equations"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        Model.from_text(text)


@pytest.mark.parametrize(
    "bad",
    [["do = x"], ["do = g+"], ["g+ = 0.1"], ["g = 1.5"], ["g"], ["g = .5", "do = .4", "g = do"]],
)
def test_bad_restrictions(bad):
    with pytest.raises(InputError, match="Cannot apply"):
        Model.builtin("detect_guess").restrict(*bad)


def test_restrictions_chain_and_keep_what_they_do_not_name():
    model = Model.builtin("detect_guess").restrict(
        "do = dn", "g = 1/2", "g+ = g-", "g- = do-", "dn+ = 0"
    )
    assert model.parameters == ("dn", "dn-", "do-", "do+", "motor[new]", "motor[old]")
    assert model.meaning["g+"] == "do-"
    np.testing.assert_allclose(
        np.exp(lower(model, plain_copies(model)).log_constant), [1, 0.5, 0.5, 0.5, 1, 0.5]
    )


def test_priors_by_parameter_under_any_of_its_names():
    prior = planned(
        AWKWARD, priors=Priors(rate_rate={"g-": 0.02, "*": 0.3}, motor_mean={"right": 0.7})
    ).data.prior
    mean = Density(*prior.mean.densities)
    assert AWKWARD.parameters == ("d", "g", "d-", "g+", "motor[left]", "motor[right]")
    np.testing.assert_array_equal(mean.rate, [0, 0, 0.02, 0.3, 0, 0])
    np.testing.assert_array_equal(mean.location, [0, 0, 0, 0, 0.5, 0.7])
    with pytest.raises(InputError, match="no parameter 'd\\+'"):
        planned(AWKWARD, priors=Priors(rate_rate={"d+": 1}))


def test_restrictions_as_lists_texts_and_files(tmp_path):
    model, text = Model.builtin("detect_guess"), "do = dn  # one detection\r\n\r\ng = 0.5\r\n"
    (tmp_path / "r.txt").write_text(text, newline="")
    for stated in (["do = dn", "g = 0.5"], text, tmp_path / "r.txt", str(tmp_path / "r.txt")):
        assert model.restrict(stated) == model.restrict("do = dn", "g = 0.5")


def test_a_probability_of_0_or_1_prunes_the_tree():
    model = Model.builtin("detect_guess")
    one_threshold = model.restrict("dn = 0", "do+ = dn+")
    assert [str(p) for p in set(model.paths) - set(one_threshold.paths)] == ["dn"]
    assert one_threshold.parameters[:7] == ("do", "g", "dn-", "do-", "g-", "do+", "g+")
    sure = model.restrict("do = 1", "dn = 1")
    assert (sure.processes, sure.parameters[:2]) == (("dn", "do"), ("dn+", "do+"))
    assert sure.categories == model.categories
    assert [str(path) for path in sure.paths_to(("lure", "fa"))] == ["0"]


def test_processes_are_listed_as_people_count():
    model = Model.from_text("t ; a ; p10*p2\nt ; b ; p10*(1-p2) + (1-p10)")
    assert "Processes: p2, p10" in repr(model)
    assert planned(model).estimands.rows("population")["key"][:4].tolist() == [
        "p2",
        "p10",
        "p2-",
        "p10-",
    ]


def test_a_binary_file_gets_advice(tmp_path):
    (tmp_path / "project.mpt").write_bytes(b"\xac\xed\x00\x05sr\x00\x11")
    with pytest.raises(InputError, match=r"in multiTree, as an \.eqn"):
        Model.from_file(tmp_path / "project.mpt")


def test_identification_by_counts():
    def unidentified(model, *seen):
        return unidentified_by_counts(model, plain_copies(model), np.array(seen))

    model = Model.builtin("detect_guess")
    assert unidentified(model, True, True) == ["dn", "do", "g"]
    assert unidentified(model.restrict("do = dn"), True, True) == []
    assert unidentified(model.restrict("do = dn"), True, False) == ["dn", "g"]
    for name in ("process_dissociation", "source_monitoring", "pair_clustering"):
        assert unidentified(Model.builtin(name), *[True] * len(Model.builtin(name).trees)) == []


@pytest.mark.parametrize(
    ("order", "by_accuracy"),
    [("", ""), ("_default_first", ""), ("_automatic_first", "_automatic_first")],
)
def test_process_dissociation_by_key_has_the_classic_probabilities(order, by_accuracy):
    p = {"C": 0.3, "A": 0.8}

    def chance(model, tree, category):
        paths = [path for path in model.paths if (path.tree, path.category) == (tree, category)]
        return sum(
            np.prod([p[e.process] if e.plus else 1 - p[e.process] for e in path.edges])
            for path in paths
        )

    keyed = Model.builtin(f"process_dissociation{order}_by_key")
    classic = Model.builtin(f"process_dissociation{by_accuracy}")
    assert keyed.responses == ("left", "right")
    assert {path.edges[0].process for path in keyed.paths} == {"A" if order else "C"}
    for tree in keyed.trees:
        kind, key = tree.split("_")
        assert chance(keyed, tree, key) == pytest.approx(chance(classic, kind, "correct"))
    assert "share one motor time" in " ".join(planned(classic).remarks())
    assert planned(keyed).remarks() == []


@pytest.mark.parametrize(
    ("formula", "identified"),
    [("g ~ 1", False), ("g ~ rate", True), ("g ~ x", True), ("g+ ~ rate", False)],
)
def test_the_remark_on_identification_survives_item_effects(formula, identified):
    plan = [
        {"tree": tree, "item": item, "rate": "ab"[item % 2], "x": item**0.5}
        for tree in ("target", "lure")
        for item in range(12)
    ]
    formulas = [formula, "do ~ 1 + (1 | item)"]
    remarks = planned(Model.builtin("detect_guess"), plan=plan, formulas=formulas).remarks()
    assert any("counts alone do not identify" in text for text in remarks) != identified


def test_a_node_with_three_branches_has_one_time_on_each():
    model = Model.from_text("a\n(1-a)*b\n(1-a)*(1-b)").restrict("a- = 0")
    times = lower(model, plain_copies(model)).layout.edge_time
    assert [model.table.keys(*TIMES)[time] for time in times.ravel()] == ["a+", "b+", "b-"]


@pytest.mark.parametrize(
    ("name", "tree", "file", "theirs"),
    [
        (
            "process_dissociation",
            "incongruent",
            "mptpy__conrey_sherman_et_al_2005_c-incomp.txt",
            "0",
        ),
        (
            "process_dissociation_automatic_first",
            "incongruent",
            "mptpy__conrey_sherman_et_al_2005_a-incomp.txt",
            "0",
        ),
        ("quad", "compatible_left", "mptpy__conrey_quadruple_1.txt", "0"),
        ("source_monitoring", "B", "multiverse__2HTSM_Submodel4.eqn", "Untypical"),
        ("source_monitoring", "new", "multiverse__2HTSM_Submodel4.eqn", "New"),
    ],
)
def test_builtin_trees_match_other_labs(name, tree, file, theirs, shared):
    def categories(model, tree):
        paths = [path for path in model.paths if path.tree == tree]
        return {frozenset(str(p) for p in paths if p.category == q.category) for q in paths}

    other = Model.from_file(shared / "models/public" / file)
    assert categories(Model.builtin(name), tree) == categories(other, theirs)


TREES = st.recursive(
    st.none(),
    lambda below: st.tuples(st.sampled_from(["N", "Npro", "n", "C1", "C10"]), below, below),
    max_leaves=12,
)


def paths_of(tree):
    if tree is None:
        return [[]]
    name, plus, minus = tree
    return [[name, *p] for p in paths_of(plus)] + [[f"(1-{name})", *p] for p in paths_of(minus)]


@given(TREES.filter(bool))
def test_any_binary_tree_is_read_and_needs_all_its_paths(tree):
    paths = ["*".join(path) for path in paths_of(tree)]
    lines = [f"t ; c{i % 3} ; {path}" for i, path in enumerate(paths)]
    assert [str(path) for path in Model.from_text("\n".join(lines)).paths] == paths
    with pytest.raises(InputError, match="sum to 1"):
        Model.from_text("\n".join(lines[:-1]))


@given(st.text("ab1 0.+-*/^(),;#\n:resp", max_size=40))
def test_any_text_gives_a_model_or_an_input_error(text):
    try:
        model = Model.from_text(text)
    except InputError:
        return
    assert len(lower(model, plain_copies(model)).log_constant) == len(model.paths)


def test_public_models_behave_as_their_index_says(shared):
    for row in pd.read_csv(shared / "models/public/index.csv").itertuples():
        file = shared / "models/public" / row.file
        if row.expected.startswith("read"):
            model = Model.from_file(file)
            found = len(model.trees), len(model.paths), len(model.processes)
            assert found == (row.trees, row.paths, row.processes), row.file
        else:
            with pytest.raises(InputError, match=r"line \d+"):
                Model.from_file(file)
