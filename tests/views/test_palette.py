"""The palette, as people with each kind of dichromacy see it."""

from itertools import combinations, islice

import numpy as np
import pytest
from matplotlib.colors import to_rgb

import toolkit as tk
from toolkit.reports.matrices import CellKind
from toolkit.views.palette import THEMES, category_colours, colour, kind_colours

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "typical": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])


def lab(shade, vision):
    seen = (np.array(VISIONS[vision]) @ np.array(to_rgb(shade)) ** 2.2).clip(0, 1)
    x, y, z = np.cbrt(TO_XYZ @ seen)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("theme", THEMES)
@pytest.mark.parametrize("vision", VISIONS)
def test_the_tones_of_a_mask_stay_apart(theme, vision):
    for pair in combinations(("off", "on", "hidden", "alert", "sensitive-cell"), 2):
        first, second = (lab(colour(tone, theme), vision) for tone in pair)
        assert np.linalg.norm(first - second) > 25, pair


def test_what_a_step_changed_stands_out_from_what_it_did_not():
    legend = [CellKind("old", "on", 1, ""), CellKind("new", "on", 1, "", changed=True)]
    old, new = (lab(shade, "typical")[0] for shade in kind_colours(legend, {}))
    assert old - new > 15


@pytest.mark.parametrize("theme", THEMES)
def test_a_treebanks_commonest_names_have_clearly_different_colours(theme, data):
    examples = list(islice(tk.read(data / "ud/en_ewt-ud-dev.conllu"), 300))
    result = tk.relation_matrices("google-bert/bert-base-cased", examples)
    colours = category_colours(result.steps(), theme)
    assert len(set(colours.values())) == len(colours) >= 40
    for pair in combinations(result.to_frame()["name"].value_counts().index[:12], 2):
        first, second = (lab(colours[name], "typical") for name in pair)
        assert np.linalg.norm(first - second) > 20, pair


@pytest.mark.parametrize("names", [["knows", "visits"], ["obj", "xcomp"]])
@pytest.mark.parametrize("added", ["admires", "nsubj"])
def test_a_relation_keeps_its_colour_when_another_is_added(names, added):
    given = [((0, 3), (8, 10), names[0]), ((8, 10), (0, 3), names[1])]
    result = tk.relation_matrices(tk.samples.tokenizer(), "Ann met Bo", given)
    edited = result.edit(result.edits[0].name, 0, [(4, 7), (0, 3)], added)
    before, after = (category_colours(each.steps()) for each in (result, edited))
    assert before.items() < after.items() and len(set(after.values())) == 3
