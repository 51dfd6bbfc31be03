"""The widget's side in Python. `tests/browser` covers what it draws."""

import gc
import json
import weakref
import zlib

import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances

import toolkit as tk
from tests.views import made
from toolkit.views.widget import View


def page_of(view):
    packet = zlib.decompress(view._page)
    page = json.loads(packet[4 : 4 + int.from_bytes(packet[:4], "little")])
    return page["example"], page["step"], page["sentence"]


def story(steps, examples=1, name="Made"):
    return made.Made(*[[[made.strip(3)]] * steps] * examples, name=name)


def test_it_opens_on_the_main_step_and_follows_its_traits():
    view = story(3, 2).view()
    assert page_of(view) == (0, 2, "Made sentence 2.")
    view.example, view.step = np.int64(1), 0
    assert page_of(view) == (1, 0, "Made sentence 0.")


def test_a_new_result_keeps_the_example_and_the_step_where_they_exist():
    view, seen = story(4, 3).view(example=2, step=1), []
    view.selection = tk.Place(2, tokens=(0, 1))
    view.observe(lambda change: seen.append(change.new), "result")
    view.result = longer = story(5, 4, "Longer")
    assert (page_of(view), view.selection, seen) == ((2, 1, "Longer sentence 1."), None, [longer])
    view.result = story(1, 2, "Shorter")
    assert (view.example, view.step) == page_of(view)[:2] == (1, 0)


def test_after_an_empty_result_it_opens_on_the_main_step():
    view = made.Made().view()
    assert page_of(view) == (0, 0, "There are no examples to show.")
    view.result = story(3)
    assert view.step == 2


def test_an_example_with_fewer_steps_moves_the_step():
    view = made.Made([[made.strip(1)]] * 3, [[made.strip(1)]]).view()
    view.example = 1
    assert (view.step, page_of(view)[:2]) == (0, (1, 0))


def test_a_selection_goes_to_its_example_and_crosses_to_the_browser_and_back():
    view = story(1, 3).view()
    view.selection = tk.Place(np.int64(2), chars=[np.int64(1), 4])
    assert (view.example, view.selection) == (2, tk.Place(2, chars=(1, 4)))
    assert json.loads(json.dumps(view.get_state("selection")))["selection"]["chars"] == [1, 4]
    view.set_state({"selection": {"example": 1, "tokens": [0, 2]}})
    assert (view.example, view.selection) == (1, tk.Place(1, tokens=(0, 2)))


@pytest.mark.parametrize(
    ("trait", "value", "message"),
    [
        ("example", 2, "no example 2: this report has 2 examples"),
        ("example", -1, "at least 0"),
        ("step", 3, "no step 3: this example has 3 steps"),
        ("step", "last", "No step is called"),
        ("selection", (0, 1), r"tk\.Place"),
        ("selection", tk.Place(5), "no example 5"),
        ("selection", tk.Place(0, tokens=(3, 1)), r"tokens are \(3, 1\)"),
        ("result", "text", "shows a report"),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(trait, value, message):
    view = story(3, 2).view()
    before = getattr(view, trait), page_of(view)
    with pytest.raises(tk.InputError, match=message):
        setattr(view, trait, value)
    assert (getattr(view, trait), page_of(view)) == before


def test_a_report_whose_steps_fail_is_not_taken():
    view = (report := story(2)).view()
    with pytest.raises(TypeError):
        view.result = made.Made(None)
    assert view.result is report


def test_leaving_an_example_clears_its_selection():
    view = story(1, 2).view()
    view.selection = tk.Place(1, tokens=(0, 1))
    view.example = 0
    assert view.selection is None


def test_a_refused_view_leaves_no_widget_and_a_closed_one_lets_go():
    before, report = set(_instances), story(1)
    with pytest.raises(tk.InputError, match="no step 7"):
        report.view(step=7)
    view, first = View(report), weakref.ref(report)
    view.result = story(2)
    del report
    gc.collect()
    assert first() is None
    view.close()
    assert set(_instances) == before


def test_its_text_is_the_same_every_time_and_it_has_no_code_without_a_call():
    view = story(1).view()
    assert (repr(view), view.code) == ("View of Made", None)


def ask(view, what, **more):
    view._reply({"what": what, "version": view._version, "example": 0, "label": "", **more})


def test_undo_outlasts_other_options_and_keeps_them():
    def masks(prompt, **options):
        return tk.privacy_masks(tk.samples.tokenizer(), prompt, **options)

    view = masks("Ann met Bob").view()
    for span in (0, 3), (8, 11):
        ask(view, "edit", name="mark_sensitive", spans=[span])
    view.result = view.result.call.with_arguments(max_length=99).run()
    for prompt in "<sensitive>Ann</sensitive> met Bob", "Ann met Bob":
        ask(view, "undo")
        assert view.code == masks(prompt, max_length=99).call.source()
    ask(view, "edit", name="mark_sensitive", spans=[(0, 3)])
    view.result = masks("Another text")
    assert not view._undo  # it would bring the old text back


def test_a_head_is_checked_and_reaches_the_figure():
    report = made.showing(made.heat_map(4, 6))
    for options, message in ({"layer": 2}, "from 0 to 1"), ({"head": -1}, "at least 0"):
        for call in report.view, report.plot:
            with pytest.raises(tk.InputError, match=message):
                call(**options)
    with pytest.raises(tk.InputError, match="no heads to choose from"):
        story(1).view(head=0)
    view = report.view(layer=1)
    view.head = 2
    assert "layer 1, head 2" in " ".join(view._figure_().axes[0].get_title("left").split())
    view.result = story(1)
    assert (view.layer, view.head) == (None, None)


def test_its_title_is_in_plain_words():
    masks = tk.privacy_masks(tk.samples.tokenizer(), "Hello")
    assert repr(masks.view()).startswith("View of Privacy mask: 1 example")
