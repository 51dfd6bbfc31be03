"""What the stories of windowed results share."""

from toolkit.reports.strips import row_names
from toolkit.tokens.batch import TokenBatch


def window_names(tokens: TokenBatch) -> list[str]:
    """A name for each row, which says which of its example's windows it is."""
    names = row_names(tokens)
    for rows in tokens.example_rows:
        if len(rows) > 1:
            for number, row in enumerate(rows, 1):
                names[row] = f"window {number} of {len(rows)}: {names[row]}"
    return names
