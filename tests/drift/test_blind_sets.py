"""No blind set may score worse under `check --since`. Its shape edits are `verify`'s to catch."""

import pytest

from tests.drift.blind_sets import SETS, applied, checked, commit_copy, edits_of
from tests.drift.edit_sets import is_right


@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_only_the_known_edits_are_misjudged(git, tmp_path, folder):
    commit_copy(folder, tmp_path)
    edits = [edit for edit in edits_of(folder) if not edit.shape]
    wrong = []
    for edit in edits:
        with applied(edit, tmp_path):
            wrong += [] if is_right(edit, checked(tmp_path)) else [edit.name]
    assert len(edits) > 60
    assert wrong == [edit.name for edit in edits if edit.missed or edit.alarms]
