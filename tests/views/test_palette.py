"""The palette, as people with each kind of dichromacy see it."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from toolkit.reports.matrices import CellKind
from toolkit.views.palette import THEMES, colour, kind_colours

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
