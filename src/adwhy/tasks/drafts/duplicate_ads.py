"""Detection of drafts that duplicate an existing ad."""

import filecmp
import re

from adwhy.data.roles import ColumnRoles
from adwhy.preprocessing.tokenization import normalize_word
from adwhy.tasks.drafts.results import RowCells

_IGNORED_CHARACTERS = re.compile(r"\s+|[.,!。、](?!\d)")


def is_duplicate_ad(roles: ColumnRoles, audience_columns: tuple[str, ...], draft: RowCells, ad: RowCells) -> bool:
    """Return whether `draft` has the texts of `ad`, and no file or tag that differs from those of `ad`.

    Case, width, spacing, sentence punctuation and the order within a pool are ignored. So are the audience and numeric
    fields, which are not part of the creative. A file or tag that `draft` leaves blank is no difference. Tags alone
    identify no ad, since many ads share them.
    """
    texts = _normalize_texts(roles, draft)
    if texts != _normalize_texts(roles, ad):
        return False
    path_pairs = [(draft[column], ad[column]) for column in roles.media if draft[column]]
    if not all(ad_path and filecmp.cmp(str(path), str(ad_path), shallow=False) for path, ad_path in path_pairs):
        return False
    tag_columns = [column for column in roles.field if column not in audience_columns]
    has_same_tags = all(draft[column] == ad[column] for column in tag_columns if isinstance(draft[column], str))
    return has_same_tags and bool(any(texts) or path_pairs)


def _normalize_texts(roles: ColumnRoles, cells: RowCells) -> list[list[str]]:
    """Return the sorted non-blank texts of each text input."""
    return [
        sorted(filter(None, (_IGNORED_CHARACTERS.sub("", normalize_word(str(cells[column]))) for column in columns)))
        for columns in roles.text_inputs
    ]
