"""Opening files in live controls."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.screen import Screen

BERT = "'google-bert/bert-base-cased'"


def choose(output, **files):
    named = [(name.replace("_", "."), content) for name, content in files.items()]
    output.locator("input[type=file]").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in named]
    )


def enter(output, label, text):
    output.get_by_label(label, exact=True).fill(text)
    output.get_by_label(label, exact=True).press("Enter")


@pytest.fixture
def audit(lab):
    output = lab.run(f"controls = tk.explore(tk.audit, tokenizer={BERT})\ncontrols")
    Screen(output)
    return output


def test_a_large_file_arrives_whole_and_opens_on_its_counts(audit):
    screen = Screen(audit)
    screen(".tk-tab", "Corpus lengths").click()
    screen.expect_at(step=1)
    line = json.dumps({"text": "A 🦩.", "id": "x" * 100_000}) + "\n"
    choose(audit, big_jsonl=line.encode() * 130)
    expect(audit.get_by_label("Upload")).to_be_visible()
    expect(screen(".tk-headline")).to_contain_text("Audit of 130 examples: 130 findings, 0 bad")
    screen.expect_at(example=0, step=0)
    expect(audit.get_by_role("button", name="Open a file")).to_be_enabled()

    choose(audit, a_txt=b"One", b_txt=b"Two")
    expect(audit.get_by_role("alert").first).to_contain_text("That is 2 files")
    audit.get_by_label("tokenizer").select_option(label="google-bert/bert-base-uncased")
    expect(audit.get_by_role("alert").first).to_have_text("Showing big.jsonl.")
    expect(screen(".tk-headline")).to_contain_text("130 examples")


def test_a_path_is_read_with_the_encoding_and_fields_that_it_needs(lab, tmp_path):
    (tmp_path / "a.csv").write_bytes("id,review\n1,Café\n".encode("cp1252"))
    output = lab.run(f"tk.explore(tk.relation_matrices, tokenizer={BERT})")
    screen = Screen(output)
    expect(output.get_by_label("or a path")).to_be_hidden()
    output.get_by_role("button", name="From a file").click()
    expect(output.get_by_label("encoding")).to_be_hidden()
    enter(output, "or a path", str(tmp_path / "a.csv"))
    expect(screen.root).to_be_hidden()
    enter(output, "encoding", "cp1252")
    expect(output.get_by_role("alert").first).to_contain_text("review")
    enter(output, "fields", "text=review")
    expect(screen(".tk-prose")).to_have_text("Café")
    expect(output.get_by_label("relations", exact=True)).to_be_disabled()
    output.get_by_role("button", name="Close the file").click()
    expect(screen(".tk-prose")).to_contain_text("Honeybees")
    expect(output.get_by_label("relations", exact=True)).to_be_enabled()


def test_a_hand_edit_of_a_file_outlasts_a_change_of_tokenizer(lab):
    output = lab.run("tk.explore(tk.privacy_masks)")
    screen = Screen(output)
    choose(output, a_txt=b"Call Ann now\n")
    expect(screen(".tk-prose")).to_have_text("Call Ann now")
    screen.drag_over("Ann")
    screen.button("Mark as sensitive").click()
    expect(screen(".tk-mark")).to_have_text(["Ann"])
    output.get_by_label("tokenizer").select_option(label="FacebookAI/roberta-base")
    expect(screen(".tk-headline")).to_contain_text("roberta-base")
    expect(screen(".tk-mark")).to_have_text(["Ann"])
