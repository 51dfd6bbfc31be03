"""The outputs that a report leaves in a notebook, and the exported file."""

import base64
import io

import ipywidgets
import pytest
from PIL import Image

import toolkit as tk
from tests.views import made
from toolkit.views import display, export

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def outputs(monkeypatch):
    shown = []
    monkeypatch.setattr(display, "display", lambda bundle, **_: shown.append(bundle))
    return shown


def test_the_widget_comes_first_and_a_small_picture_carries_the_text(outputs):
    report = made.showing(made.one_leak(2000, 900, 5))
    report._ipython_display_()
    widget, picture = outputs
    assert picture["text/plain"] == repr(report)
    assert Image.open(io.BytesIO(base64.b64decode(picture["image/png"]))).width > 500
    assert len(picture["image/png"]) < 40_000
    assert widget["text/plain"] == display.WIDGET_TEXT and set(widget) == {"text/plain", WIDGET}


def test_a_box_is_shown_in_place_of_a_new_view(outputs):
    report = made.every_panel("word")
    view = report.view(step=2)
    box = ipywidgets.VBox([ipywidgets.Text(), ipywidgets.HBox([view])])
    display.show(report, box)
    display.show(report)
    assert outputs[0][WIDGET]["model_id"] == box.model_id
    assert view._picture and outputs[1]["image/png"].endswith(view._picture)
    assert not outputs[3]["image/png"].endswith(view._picture)


def test_a_box_with_no_report_yet_shows_the_text_given(outputs):
    display.show(None, ipywidgets.VBox(), text="Controls")
    assert outputs[1] == {"text/plain": "Controls"} and WIDGET in outputs[0]


def test_a_failing_picture_leaves_the_text_and_the_widget(outputs, monkeypatch):
    monkeypatch.setattr(display.View, "_figure_", lambda *_, **__: 1 / 0)
    report = made.showing(made.strip(2))
    with pytest.warns(UserWarning, match="picture could not be drawn: ZeroDivisionError"):
        display.show(report)
    assert outputs[1] == {"text/plain": repr(report)} and WIDGET in outputs[0]


def test_failing_steps_leave_the_text(outputs):
    report = made.Made(None)
    with pytest.raises(TypeError):
        display.show(report)
    assert outputs == [{"text/plain": repr(report)}]


def test_an_export_is_the_same_every_time_and_holds_no_markup_of_the_users(tmp_path):
    for name in ("a.html", "b.html"):
        made.every_panel(made.MARKUP).save_html(tmp_path / name)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert page == (tmp_path / "b.html").read_text(encoding="utf-8")
    assert (
        "&lt;img src=x" in page
        and "<img src=x" not in page
        and "http" not in page.replace("http-equiv", "").replace("http://www.w3.org/2000/svg", "")
    )


def test_an_export_that_cannot_be_written_says_why(tmp_path, monkeypatch):
    report = made.showing(made.one_leak(50, 9, 5))
    for path, cause in [
        (tmp_path, "is a folder"),
        (tmp_path / "no" / "a.html", "no folder"),
        (3, "file name"),
    ]:
        with pytest.raises(tk.InputError, match=cause):
            report.save_html(path)
    monkeypatch.setattr(export, "LIMIT", 1000)
    with pytest.raises(tk.InputError, match="fewer or shorter examples"):
        report.save_html(tmp_path / "a.html")
    assert not list(tmp_path.iterdir())
