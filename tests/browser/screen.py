"""A view as it appears on screen: its parts, its pixels, and where its cells are."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import Locator, expect

from toolkit.views.palette import category_colours, kind_colours

_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def rgb(shade: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(shade[1:]), np.uint8).astype(int)


def painted_values(screen, report, step=None, example=0, theme="light"):
    """The rows and columns in view, and the values that the legend gives their colours."""
    steps = report.steps(example)
    matrix = (next(s for s in steps if s.main) if step is None else steps[step]).panels[-1]
    shades = kind_colours(matrix.legend, category_colours(steps, theme), theme)
    values = {
        tuple(rgb(shade)): kind.value for shade, kind in zip(shades, matrix.legend, strict=True)
    }
    assert len(values) == len(shades)
    rows, columns, painted = screen.colours()
    return rows, columns, np.array([[values[tuple(cell)] for cell in row] for row in painted])


class Screen:
    def __init__(self, around: Locator):
        self.root, self.page = around.locator(".tk-view"), around.page
        self.settle()

    def __call__(self, selector: str, text: str | None = None) -> Locator:
        return self.root.locator(selector, has_text=text)

    def button(self, name: str) -> Locator:
        return self.root.get_by_role("button", name=name, exact=True)

    def settle(self) -> None:
        """Wait until what was asked for has arrived and is painted."""
        self.page.evaluate(_FRAMES)
        expect(self.root).to_have_attribute("aria-busy", "false")

    def expect_at(self, *, example: int | None = None, step: int | None = None) -> None:
        for name, value in (("example", example), ("step", step)):
            if value is not None:
                expect(self.root).to_have_attribute(f"data-{name}", str(value))
        self.settle()

    def pixels(self, canvas: str = "cells") -> np.ndarray:
        self.settle()
        address = self(f".tk-{canvas}").evaluate("(canvas) => canvas.toDataURL()")
        picture = Image.open(io.BytesIO(base64.b64decode(address.split(",")[1])))
        return np.asarray(picture.convert("RGBA")).astype(int)[..., :3]

    def window(self) -> np.ndarray:
        """The first row and column in view, then how many rows and columns are."""
        self.settle()
        return np.array(self(".tk-cells").get_attribute("data-window").split(), float).reshape(2, 2)

    def colours(self) -> tuple[range, range, np.ndarray]:
        """The rows and columns wholly in view, and each cell's colour, read clear of its digit."""
        pixels, (corner, span) = self.pixels(), self.window()
        cell = pixels.shape[:2] / span
        inside = [
            range(int(np.ceil(a - 1e-6)), int(a + n + 1e-6))
            for a, n in zip(corner, span, strict=True)
        ]
        y, x = (
            ((np.array(indices) - start) * size + (3 if size >= 16 else size / 2)).astype(int)
            for indices, start, size in zip(inside, corner, cell, strict=True)
        )
        return *inside, pixels[np.ix_(y, x)]

    def nearest(self, row: int, column: int, shade: str) -> int:
        """How near a colour the pixels around a cell come: 0 is exact, and 255 the opposite."""
        pixels, (corner, span) = self.pixels(), self.window()
        y, x = ((np.array([row, column]) + 0.5 - corner) / span * pixels.shape[:2]).astype(int)
        around = pixels[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4]
        return np.abs(around - rgb(shade)).max(axis=-1).min()

    def point(self, row: float, column: float) -> tuple[float, float]:
        """Where on the page a cell's middle is."""
        self(".tk-cells").scroll_into_view_if_needed()
        box, (corner, span) = self(".tk-cells").bounding_box(), self.window()
        down, across = (np.array([row, column]) + 0.5 - corner) / span
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def hover(self, row: int, column: int) -> Locator:
        """Point at a cell, and give the text that reads it out."""
        self.page.mouse.move(*self.point(row, column))
        return self(".tk-matrix .tk-reading")

    def zoom_to(self, row: int, column: int) -> None:
        """Point and double-click, again and again, until a cell's neighbours have labels."""
        while self.window()[1].max() > 40:
            self.page.mouse.dblclick(*self.point(row, column))

    def text_box(self, words: str) -> dict[str, float]:
        """Where on the page some words of the text panel are."""
        return self(".tk-prose").evaluate(
            """(prose, words) => {
                const range = new Range(), walker = document.createTreeWalker(prose, 4);
                const start = prose.textContent.indexOf(words), end = start + words.length;
                for (let at = 0; at < end && walker.nextNode(); at += walker.currentNode.length) {
                    const node = walker.currentNode;
                    if (at <= start) range.setStart(node, Math.min(start - at, node.length));
                    range.setEnd(node, Math.min(end - at, node.length));
                }
                return range.getBoundingClientRect().toJSON();
            }""",
            words,
        )

    def drag_over(self, words: str) -> None:
        box, mouse = self.text_box(words), self.page.mouse
        mouse.move(box["left"] + 1, box["y"] + box["height"] / 2)
        mouse.down()
        mouse.move(box["right"] - 1, box["y"] + box["height"] / 2, steps=3)
        mouse.up()
