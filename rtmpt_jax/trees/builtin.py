"""Models that ship with the package."""

_OLD_OR_NEW = """
resp: target ; hit  ; old
resp: target ; miss ; new
resp: lure   ; fa   ; old
resp: lure   ; cr   ; new
"""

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
}
