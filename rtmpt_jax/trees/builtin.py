"""Models that ship with the package."""

_OLD_OR_NEW = """
resp: target ; hit  ; old
resp: target ; miss ; new
resp: lure   ; fa   ; old
resp: lure   ; cr   ; new
"""
_SOURCES, _KEYS = ("A", "B", "new"), ("left", "right")


def _by_key(title: str, *paths: str) -> str:
    """From the paths to a correct and a wrong answer on congruent, then on incongruent trials."""
    lines = [
        f"# {title}",
        "# A tree is named for its correct key. A favours that key on congruent trials only.",
    ]
    for kind, outcomes in (("congruent", paths[:2]), ("incongruent", paths[2:])):
        for correct, wrong in (_KEYS, _KEYS[::-1]):
            for key, written in zip((correct, wrong), outcomes, strict=True):
                lines += [f"{kind}_{correct} ; {key} ; {written}"]
                lines += [f"resp: {kind}_{correct} ; {key} ; {key}"]
    return "\n".join(lines) + "\n"


BUILTIN = {
    "detect_guess": """\
# Two-high-threshold recognition: guess only if detection fails. Klauer & Kellen (2018), Figure 1.
target ; hit  ; do + (1-do)*g
target ; miss ; (1-do)*(1-g)
lure   ; fa   ; (1-dn)*g
lure   ; cr   ; dn + (1-dn)*(1-g)
"""
    + _OLD_OR_NEW,
    "default_interventionist": """\
# Two-high-threshold recognition: guess, then try to detect. Klauer & Kellen (2018), Figure 2.
target ; hit  ; g*do + g*(1-do) + (1-g)*do
target ; miss ; (1-g)*(1-do)
lure   ; fa   ; g*(1-dn)
lure   ; cr   ; g*dn + (1-g)*dn + (1-g)*(1-dn)
"""
    + _OLD_OR_NEW,
    "process_dissociation_by_key": _by_key(
        "Control first (Jacoby 1991).", "C + (1-C)*A", "(1-C)*(1-A)", "C + (1-C)*(1-A)", "(1-C)*A"
    ),
    "process_dissociation_default_first_by_key": _by_key(
        "The automatic process gives a default, which control may then overrule.",
        "A*C + A*(1-C) + (1-A)*C",
        "(1-A)*(1-C)",
        "A*C + (1-A)*C + (1-A)*(1-C)",
        "A*(1-C)",
    ),
    "process_dissociation_automatic_first_by_key": _by_key(
        "The automatic process first, and control only if it fails.",
        "A + (1-A)*C",
        "(1-A)*(1-C)",
        "(1-A)*C",
        "A + (1-A)*(1-C)",
    ),
    "process_dissociation": """\
# Control first (Jacoby 1991), as in Figure 2 of Conrey, Sherman et al. (2005).
congruent   ; correct ; C + (1-C)*A
congruent   ; error   ; (1-C)*(1-A)
incongruent ; correct ; C + (1-C)*(1-A)
incongruent ; error   ; (1-C)*A
""",
    "process_dissociation_automatic_first": """\
# The automatic process first, as in Figure 2 of Conrey, Sherman et al. (2005).
congruent   ; correct ; A + (1-A)*C
congruent   ; error   ; (1-A)*(1-C)
incongruent ; correct ; (1-A)*C
incongruent ; error   ; A + (1-A)*(1-C)
""",
    "source_monitoring": """\
# Two-high-threshold source monitoring (Bayen, Murnane & Erdfelder 1996), Submodel 4.
# D detects an item, d its source, b guesses "old", and g guesses source A.
A   ; A   ; D*d + D*(1-d)*g + (1-D)*b*g
A   ; B   ; D*(1-d)*(1-g) + (1-D)*b*(1-g)
A   ; new ; (1-D)*(1-b)
B   ; A   ; D*(1-d)*g + (1-D)*b*g
B   ; B   ; D*d + D*(1-d)*(1-g) + (1-D)*b*(1-g)
B   ; new ; (1-D)*(1-b)
new ; A   ; (1-D)*b*g
new ; B   ; (1-D)*b*(1-g)
new ; new ; D + (1-D)*(1-b)
"""
    + "".join(f"resp: {tree} ; {said} ; {said}\n" for tree in _SOURCES for said in _SOURCES),
    "pair_clustering": """\
# Batchelder & Riefer (1986), as in Figure 2 of Riefer & Batchelder (1988).
# c stores a pair as a cluster, r retrieves it, and u stores and retrieves a single word.
pair   ; adjacent ; c*r
pair   ; apart    ; (1-c)*u*u
pair   ; one      ; 2*(1-c)*u*(1-u)
pair   ; none     ; c*(1-r) + (1-c)*(1-u)*(1-u)
single ; one      ; u
single ; none     ; (1-u)
""",
    "quad": """\
# The Quad model of Conrey, Sherman et al. (2005). A tree is named for its correct key.
# AC activates an association, D detects the answer, OB overcomes the bias, and G guesses "right".
compatible_right   ; right ; AC*(D*OB + D*(1-OB) + (1-D)) + (1-AC)*(D + (1-D)*G)
compatible_right   ; left  ; (1-AC)*(1-D)*(1-G)
compatible_left    ; right ; (1-AC)*(1-D)*G
compatible_left    ; left  ; AC*(D*OB + D*(1-OB) + (1-D)) + (1-AC)*(D + (1-D)*(1-G))
incompatible_right ; right ; AC*D*OB + (1-AC)*(D + (1-D)*G)
incompatible_right ; left  ; AC*(D*(1-OB) + (1-D)) + (1-AC)*(1-D)*(1-G)
incompatible_left  ; right ; AC*(D*(1-OB) + (1-D)) + (1-AC)*(1-D)*G
incompatible_left  ; left  ; AC*D*OB + (1-AC)*(D + (1-D)*(1-G))
"""
    + "".join(
        f"resp: {block}_{correct} ; {key} ; {key}\n"
        for block in ("compatible", "incompatible")
        for correct in _KEYS
        for key in _KEYS
    ),
}
