"""Labels in any script, drawn with whichever of the system's fonts has their letters."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager, ft2font
from matplotlib.figure import Figure
from matplotlib.text import Text


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    name = Path(path).stem.lower()
    return any(x in name for x in ("bold", "italic", "oblique")), "sans" not in name, name


@cache
def _families_for(letters: frozenset[str], usual: str) -> list[str]:
    """Matplotlib's own list of fonts is not renewed when one is installed."""
    lacking = set(map(ord, letters)) - set(ft2font.FT2Font(usual).get_charmap())
    families = []
    for path in sorted(font_manager.findSystemFonts(), key=_plainest_first) if lacking else ():
        with suppress(RuntimeError, OSError, NotImplementedError):  # bitmaps and broken files
            font = ft2font.FT2Font(path)
            if found := {code for code in lacking if font.get_char_index(code)}:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                lacking -= found
        if not lacking:
            break
    return families


def with_fonts(figure: Figure) -> Figure:
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    letters = frozenset(x for text in texts for x in text.get_text() if not x.isascii())
    if families := _families_for(letters, font_manager.findfont(font_manager.FontProperties())):
        for text in texts:
            text.set(fontfamily=[*text.get_fontfamily(), *families], fontweight="normal")
    return figure
