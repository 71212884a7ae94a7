"""The identity of a drift finding, which is what `--accept` stores."""

from __future__ import annotations

import hashlib
import json

from annolint.source.document import Note
from annolint.source.form import Form


def anchor(note: Note, *forms: Form | None) -> str:
    """It lasts through moves and reformatting, and ends when the code or the note changes."""
    digest = hashlib.sha256(json.dumps(forms).encode()).hexdigest()
    return f"{note.text} @{digest[:12]}"
