"""The story of measured influence: what may flow, and then what does."""

from dataclasses import replace

import numpy as np

from toolkit.core.errors import counted
from toolkit.proofs.claims import Cell
from toolkit.reports.matrices import DenseMatrix, Kind, in_use
from toolkit.reports.panels import Strip
from toolkit.reports.report import Step

# For influence where there should be none: the finding's kind, what the input is, and the fix.
FAULTS = {
    Cell.LATER: (
        "future_influence",
        "a later token",
        "A 4D mask replaces the model's causal mask, so make it additive and causal itself.",
    ),
    Cell.APART: (
        "packed_documents_attend",
        "another document",
        "Pass an additive block-diagonal 4D mask, or no mask and use_cache=False.",
    ),
    Cell.MASKED: (
        "masked_influence",
        "a token that the mask hides",
        "Pass the mask as B×1×T×T, with 0 where a token may attend and the dtype's minimum "
        "elsewhere.",
    ),
    Cell.PADDING: ("padding_attended", "padding", "Pass the mask as result.model_inputs does."),
}
_RULES = [
    Kind("later token", "off", 0, "The input comes after the output, and the model is causal."),
    Kind("other document", "muted", 0, "The two tokens are in different packed documents."),
    Kind("masked", "hidden", 0, "The mask leaves no path from the input to the output."),
    Kind("padding", "padding", 0, "One of the two tokens is padding."),
    Kind("directly", "on", 1, "The output may attend to the input."),
    Kind(
        "through other tokens", "accent", 1, "The output may attend to a token that saw the input."
    ),
]
_QUIET = Kind("allowed, but no change", "special", 0, "The mask allows it, but nothing moved.")
_MISSING = Kind("missing", "hidden", 0, "The mask allows it, and the model does not look.", True)
_WRONG = Kind("should not be there", "alert", 1, "The input moved this output, and should not.")


def influence_steps(
    strip: Strip, positions: np.ndarray, rules: np.ndarray, moved: np.ndarray, ignored: np.ndarray
) -> list[Step]:
    chosen = positions.tolist()
    inputs = Strip(
        "input",
        [strip.labels[column] for column in chosen],
        [strip.tones[column] for column in chosen],
        strip.places.take(positions),
    )

    def matrix(title: str, legend: list[Kind], values: np.ndarray) -> DenseMatrix:
        legend, values = in_use(legend, values)
        outputs = replace(strip, title="output")
        return DenseMatrix(title=title, rows=outputs, columns=inputs, legend=legend, values=values)

    allowed = matrix("What the mask allows", _RULES, rules)
    may = rules >= Cell.DIRECT
    wrong = moved & ~may
    kinds = np.select(
        [ignored, wrong, may & ~moved], len(_RULES) + np.array([2, 1, 0]), rules.astype(int)
    )
    legend = [
        replace(kind, name=f"changes {kind.name}", reason=f"It moved. {kind.reason}")
        if kind.value
        else replace(kind, name=f"no change: {kind.name}", reason=f"Nothing moved. {kind.reason}")
        for kind in _RULES
    ]
    count = counted(int(wrong.sum()), "cell")
    verdict = f"{count} should not be there" + f", {ignored.sum():,} missing" * ignored.any().item()
    measured = matrix(
        f"Measured influence: {verdict}",
        [*legend, _QUIET, replace(_WRONG, changed=True), _MISSING],
        kinds,
    )
    return [
        Step(
            "Allowed",
            "An input may reach an output that attends to it, or to a token that has seen it.",
            [allowed],
        ),
        Step(
            "Measured",
            f"Swapping each input moves {counted(int(moved.sum()), 'cell')}, and {verdict}.",
            [allowed, measured],
        ),
    ]
