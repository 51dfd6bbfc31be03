"""Every transform as plain functions from arrays to arrays. This is the code that really runs.

It imports NumPy and nothing else of the package. Start with `spans`, then `alignment`.

- A range is (start, end), and its end is exclusive. N ranges are an N×2 array.
- `NONE`, which is -100, stands for no word, no token and no loss.
- A function about one sequence serves a batch too: the batch's texts are laid end to end, the
  function is called once, and the answer is split into rows.
- Input is taken to be right. The package's calls, such as `tk.align_words`, check it first.
"""

from toolkit.algorithms import (
    alignment,
    answers,
    mask_rules,
    padding,
    privacy,
    ranges,
    rectangles,
    relations,
    segments,
    spans,
    tags,
    windows,
)

__all__ = [
    "alignment",
    "answers",
    "mask_rules",
    "padding",
    "privacy",
    "ranges",
    "rectangles",
    "relations",
    "segments",
    "spans",
    "tags",
    "windows",
]
