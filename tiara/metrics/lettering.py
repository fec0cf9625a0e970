"""Finds fonts for a user's own text. Matplotlib's has no Chinese, Japanese, Korean or Indic letters."""

from contextlib import suppress

from matplotlib import font_manager

USUAL = "DejaVu Sans"  # comes with Matplotlib


def families_for(text: str) -> list[str] | None:
    """Installed fonts that between them have every letter. None if there are none."""
    missing, families = {ord(letter) for letter in text if not letter.isspace()}, []
    fonts = sorted(
        font_manager.fontManager.ttflist, key=lambda font: (font.name != USUAL, font.weight != 400, font.name)
    )
    for font in fonts:
        if font.style != "normal" or font.name in families or "Last Resort" in font.name:  # which draws the boxes
            continue
        with suppress(OSError, RuntimeError):  # a font that has gone, or that has only bitmaps
            if found := set(filter(font_manager.get_font(font.fname).get_char_index, missing)):
                families.append(font.name)
                missing -= found
        if not missing:
            return families or [USUAL]
    return None
