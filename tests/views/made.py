"""Reports made by hand from panels, to test views on shapes that the transforms rarely give."""

from collections.abc import Sequence

import numpy as np

from toolkit.core.findings import Finding
from toolkit.core.places import Place, Places, unit_ranges
from toolkit.reports.matrices import CellKind, ClassMatrix, DenseMatrix, Matrix, RectangleMatrix
from toolkit.reports.panels import Bars, Series, Strip, Table, Text
from toolkit.reports.report import Panel, Report, Step

MARKUP = "<img src=x onerror=alert(1)></script><b>$a_b$ $\\frac{$"
LEGEND = [
    CellKind("unset", "off", 0, "Nothing here."),
    CellKind("set", "on", 1, "It is set."),
    CellKind("hidden", "hidden", 0, "It is hidden."),
    CellKind("leak", "alert", 1, "It leaks."),
    CellKind("first", "category", 2, "The first name."),
    CellKind("second", "category", 3, "The second name."),
]


class Made(Report):
    """Each story is one example: a list of steps, each a list of panels."""

    def __init__(
        self,
        *stories: Sequence[Sequence[Panel]],
        findings: Sequence[Finding] = (),
        name: str = "Made",
    ):
        self.stories, self.found, self.name = stories, findings, name

    def _example_names_(self) -> list[str]:
        return [f"{self.name} {index}" for index in range(len(self.stories))]

    def _story_(self, example: int) -> list[Step]:
        return [
            Step(f"{self.name} step {index}", f"{self.name} sentence {index}.", panels)
            for index, panels in enumerate(self.stories[example])
        ]

    def _summary_(self) -> list[str]:
        return [self.name]

    def _table_(self) -> dict[str, list[str]]:
        return {"example": self._example_names_()}

    def _find_(self) -> Sequence[Finding]:
        return self.found


def showing(*panels: Panel, **options) -> Made:
    return Made([panels], **options)


def token_places(count: int, example: int = 0) -> Places:
    return Places.of(count, example, tokens=unit_ranges(np.arange(count)))


def strip(count: int, title: str = "tokens", example: int = 0) -> Strip:
    labels = [f"t{index}" for index in range(count)]
    return Strip(title, labels, ["plain"] * count, token_places(count, example))


def frame(rows: int, columns: int) -> dict:
    return {"title": "Cells", "rows": strip(rows, "row"), "columns": strip(columns, "column")}


def rectangles(rows: int, columns: int, boxes: Sequence[Sequence[int]]) -> RectangleMatrix:
    notes = [f"Rectangle {index}." for index in range(len(boxes))]
    array = np.array(boxes, np.int64).reshape(-1, 5)
    return RectangleMatrix(**frame(rows, columns), legend=LEGEND, rectangles=array, notes=notes)


def one_leak(size: int, row: int, column: int) -> DenseMatrix:
    values = np.tri(size, dtype=np.int8)
    values[row, column] = 3
    return DenseMatrix(**frame(size, size), legend=LEGEND[:4], values=values)


def heat_map(rows: int, columns: int) -> DenseMatrix:
    """Two layers of three heads, zero but for one cell each: (layer + 1, head + 2)."""
    values = np.zeros((2, 3, rows, columns), np.float32)
    for layer, head in np.ndindex(2, 3):
        values[layer, head, layer + 1, head + 2] = 0.25 + layer + head / 8
    selectors = {"layer": ["0", "1"], "head": ["0", "1", "2"]}
    overlay = rectangles(rows, columns, [(rows // 2, rows, 0, 2, 2)])
    return DenseMatrix(
        **frame(rows, columns),
        legend=[],
        values=values,
        selectors=selectors,
        unit="weight",
        overlay=overlay,
    )


def random_matrix(random: np.random.Generator, form: str, longest: int = 40) -> Matrix:
    rows, columns = random.integers(1, longest, 2).tolist()
    if form == "dense":
        values = random.choice(len(LEGEND), (rows, columns), p=[0.6, 0.36, *[0.01] * 4])
        return DenseMatrix(**frame(rows, columns), legend=LEGEND, values=values)
    if form == "rectangles":
        boxes = [
            (
                *sorted(random.integers(0, rows + 1, 2)),
                *sorted(random.integers(0, columns + 1, 2)),
                kind,
            )
            for kind in random.integers(0, len(LEGEND), random.integers(0, 9))
        ]
        return rectangles(rows, columns, boxes)
    return ClassMatrix(
        **frame(rows, columns),
        legend=LEGEND,
        row_classes=random.choice(3, rows, p=[0.8, 0.1, 0.1]),
        column_classes=random.choice(4, columns, p=[0.7, 0.1, 0.1, 0.1]),
        table=random.integers(0, len(LEGEND), (3, 4)),
        future=int(random.integers(len(LEGEND))) if form == "causal" else None,
    )


def every_panel(word: str) -> Made:
    """One step for each kind of panel, with `word` wherever a user's text can go."""
    places = Places.of(
        2, 0, chars=[(0, len(word)), (len(word) + 1, 2 * len(word) + 1)], tokens=[(0, 1), (1, 2)]
    )
    tokens = Strip(
        word, [word] * 2, ["plain", "category"], places, np.arange(2), [word] * 2, [word] * 2
    )
    axes = {"title": word, "rows": tokens, "columns": tokens}
    legend = [CellKind("_" + word, "off", 0, word), CellKind(word, "category", 1, word)]
    matrix = RectangleMatrix(
        **axes, legend=legend, rectangles=np.array([[0, 1, 0, 2, 1]]), notes=[word]
    )
    panels = [
        Text(word, f"{word} {word}", places, ["sensitive", "category"], [word, word]),
        tokens,
        Table(word, {word: [word, None], "tokens": [[word], []], "number": [1, 0.5]}, places),
        Bars(word, [word] * 2, [Series(word, "category", np.array([1, 2]))], places, word, 2),
        matrix,
        DenseMatrix(
            **axes,
            legend=[],
            values=np.ones((1, 2, 2)),
            selectors={word: [word]},
            unit=word,
            overlay=matrix,
        ),
    ]
    story = [[panel] for panel in panels]
    return Made(
        story, story, findings=[Finding(word, "error", word, Place(0, tokens=(0, 1)))], name=word
    )


def corpus(examples: int) -> Made:
    """Every example has a table and bars of all examples, then tokens. Odd ones have a finding."""
    places = Places.of(examples, np.arange(examples))
    names = [f"text {index}" for index in range(examples)]
    lengths = 5 + np.arange(examples) * 7 % 31
    overview = [
        Table("Examples", {"name": names, "length": lengths}, places),
        Bars(
            "Lengths",
            names,
            [Series("real", "on", lengths), Series("cut", "alert", lengths // 35)],
            places,
            "tokens",
            35,
        ),
    ]
    findings = [
        Finding("odd", "warning", f"Example {index} is odd.", Place(index, tokens=(2, 4)))
        for index in range(1, examples, 2)
    ]
    stories = ([[strip(6, example=index)], overview] for index in range(examples))
    return Made(*stories, findings=findings)


def large_matrix(form: str, size: int) -> Matrix:
    """A square matrix with many marks, and many blocks that have none."""
    random = np.random.default_rng(size)
    if form == "rectangles":
        corners, sides = random.integers(0, size - 90, (2, 200)), random.integers(20, 90, (2, 200))
        boxes = [corners[0], corners[0] + sides[0], corners[1], corners[1] + sides[1]]
        return rectangles(size, size, np.column_stack([*boxes, random.integers(0, 6, 200)]))
    rows, columns = random.choice(3, (2, size), p=[0.9, 0.05, 0.05])
    table, future = np.array([[1, 2, 0], [4, 1, 3], [1, 5, 1]]), 0 if form == "causal" else None
    rule = ClassMatrix(
        **frame(size, size),
        legend=LEGEND,
        row_classes=rows,
        column_classes=columns,
        table=table,
        future=future,
    )
    if form != "dense":
        return rule
    return DenseMatrix(
        **frame(size, size), legend=LEGEND, values=rule.kinds(range(size), range(size))
    )


def long_table(words: Sequence[str], repeats: int) -> Made:
    """The words again and again, each over its two halves. The last row but one has a finding."""
    count = len(words) * repeats
    halves = [[word[: len(word) // 2], word[len(word) // 2 :]] for word in words]
    columns = {
        "number": np.arange(count),
        "word": list(words) * repeats,
        "subwords": halves * repeats,
    }
    table = Table("Words", columns, Places.of(count, 0, words=unit_ranges(np.arange(count))))
    finding = Finding("odd", "warning", "This word is odd.", Place(0, words=(count - 2, count - 1)))
    return showing(table, findings=[finding])
