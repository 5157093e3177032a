"""Band names, however they are spelled. satbrief uses Sentinel-2's numbers."""

import re

SIX = ("B2", "B3", "B4", "B8", "B11", "B12")
RGB = ("B4", "B3", "B2")

_NUMBERED = re.compile(r"b0?(8a|1[0-2]|[1-9])")
_WORDS = {"blue": "B2", "green": "B3", "red": "B4", "nir": "B8"}
_WORDS |= {"swir1": "B11", "swir16": "B11", "swir2": "B12", "swir22": "B12"}


def band_named(text: str) -> str | None:
    """Return the band that `B2`, `b02`, `blue` or `B02_10m` stands for. Of several, the last counts."""
    # "Band 1" is what GIS tools call any first band, so it names nothing.
    joined = re.sub(r"(?<=swir)[ _-]|[ _-](?=edge)", "", text.lower())
    for word in reversed(re.split(r"[^a-z0-9]+", joined)):
        if word in _WORDS:
            return _WORDS[word]
        if numbered := _NUMBERED.fullmatch(word):
            return f"B{numbered[1].upper()}"
    return None
