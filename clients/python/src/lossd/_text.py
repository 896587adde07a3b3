"""Users' text as it is shown."""

import re

# What could drive a terminal or reorder a line.
_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with control characters spelled out."""
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
