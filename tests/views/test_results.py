"""Every step of every transform can be drawn in every view, on awkward text too."""

import io
import warnings

import pytest

import toolkit as tk

TEXT = "Ünï <b>$x^$</b> 中文\n\tمرحبا e\u0301 👩\u200d🔬 \x00end."
CALLS = {
    "privacy": lambda t: tk.privacy_masks(t, [f"<sensitive>{TEXT}</sensitive> Hi", ""]),
    "alignment": lambda t: tk.align_words(t, [TEXT.split(), []]),
    "relations": lambda t: tk.relation_matrices(t, [TEXT, ""], [[((0, 3), (4, 15), "$_")], []]),
    "segments": lambda t: tk.segment_document(t, TEXT, max_length=40),
    "batches": lambda t: tk.encode_batches(t, [TEXT, ""], max_length=9, overflow="truncate"),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_step_is_drawn_without_a_warning(name, tmp_path):
    result = CALLS[name](tk.samples.tokenizer())
    view = result.view()
    with warnings.catch_warnings(action="error"):
        for example in (0, 1):
            for step in range(len(result.steps(example))):
                view.example, view.step = example, step
                result.plot(example=example, step=step).savefig(io.BytesIO(), format="raw", dpi=40)
        result.save_html(tmp_path / "view.html")
    assert 'data-packet="story-1"' in (tmp_path / "view.html").read_text(encoding="utf-8")


def test_what_is_sent_for_4096_tokens_is_small():
    prompt = f"{tk.samples.DOCUMENT} <sensitive>4417</sensitive> " * 60
    result = tk.privacy_masks(tk.samples.tokenizer(), prompt, max_length=4096, overflow="truncate")
    state = result.view().get_state()
    assert result.input_ids.shape == (1, 4096)
    assert sum(len(value) for value in state.values() if isinstance(value, str | bytes)) < 200_000
