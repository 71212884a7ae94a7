"""Links to definitions.

Files are rendered one at a time, on several cores, so a page holds pending links until every
file's names are known.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from annolint.site.page import Place, link

_PENDING = re.compile("\x01([^\x02]*)\x02([^\x03]*)\x03")
_ANYWHERE = "?"


def pending_link(name: str, html: str, anywhere: bool = False) -> str:
    """With `anywhere`, the name may be one that the file does not import, as in a note."""
    return f"\x01{_ANYWHERE * anywhere}{name}\x02{html}\x03"


def complete_links(html: str, origin: str, locate: Callable[[str, bool], Place | None]) -> str:
    """Make each pending link a link, or plain text if its name leads nowhere."""
    located = cache(locate)

    def replace(match: re.Match[str]) -> str:
        name, label = match.groups()
        place = located(name.lstrip(_ANYWHERE), name.startswith(_ANYWHERE))
        return link(place, origin, label) if place else label

    return _PENDING.sub(replace, html)
