"""From a finding to a corrected file, by advice that works where it is shown."""

import json
import re

from playwright.sync_api import expect

from tests.browser.screen import Screen
from tests.browser.test_files import BERT, choose, enter

TEMPLATE = """{% for m in messages %}
{{ m.role }}> {{ m.content }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}assistant>{% endif %}"""


def row(screen, table, text):
    return screen(f"[aria-label='{table}'] .tk-row", text)


def test_a_broken_file_is_audited_corrected_in_the_editor_and_audited_again(lab):
    sentences = [["Ada", "sings"], ["Soft", "\xad", "rain"], ["\xad", "Oslo"], ["A", "🦩"]] * 30
    lines = [json.dumps({"tokens": x, "ner_tags": ["O"] * len(x)}) for x in sentences]
    (lab.folder / "train.jsonl").write_text("\n".join([*lines, "{broken"]))
    output = lab.run(f"controls = tk.explore(tk.audit, tokenizer={BERT}, keep=1)\ncontrols")
    screen = Screen(output)
    enter(output, "or a path", "train.jsonl")
    expect(screen(".tk-headline")).to_contain_text("120 examples: 150 findings, 1 bad record")
    cause = row(screen, "Causes", "The word U+00AD SOFT HYPHEN is erased")
    expect(cause.locator(".tk-cell").nth(1)).to_have_text("60")
    row(screen, "Causes", "🦩").click()
    expect(screen(".tk-own .tk-mark")).to_have_text(["🦩"])
    expect(screen(".tk-own .tk-text .tk-title")).to_contain_text("train.jsonl, line 4 (record 3)")

    lab.page.evaluate(
        """async (text) => {
            const options = { path: "train.jsonl", factory: "Editor" };
            const editor = await jupyterapp.commands.execute("docmanager:open", options);
            await editor.context.ready;
            editor.context.model.fromString(text);
            await editor.context.save();
            editor.dispose();
            jupyterapp.shell.activateById(panel.id);
        }""",
        "\n".join(line for line in lines if "u00ad" not in line),
    )
    expect(screen(".tk-headline")).to_contain_text("60 examples: 30 findings, 0 bad records")
    expect(cause).to_have_count(0)

    (lab.folder / "train.jsonl").write_text(lines[0])
    lab.page.mouse.move(0, 0)
    screen(".tk-headline").hover()
    expect(screen(".tk-headline")).to_contain_text("1 example: 0 findings")


def test_a_typed_length_audits_a_file_once(lab):
    output = lab.run(
        f"controls = tk.explore(tk.audit, tokenizer={BERT}, max_length=None)\ncontrols"
    )
    screen = Screen(output)
    choose(output, a_txt=b"word " * 500)
    expect(screen(".tk-headline")).to_contain_text("1 example: 0 findings")
    lab.execute("audits = []; controls.view.observe(audits.append, 'result')")
    box = output.get_by_label("max_length", exact=True)
    box.press_sequentially("345", delay=100)
    box.press("Enter")
    expect(screen(".tk-headline")).to_contain_text("1 finding")
    assert lab.value("len(audits)") == 1


def test_the_fields_that_a_message_suggests_are_pasted_beside_it(lab):
    output = lab.run(f"tk.explore(tk.audit, tokenizer={BERT})")
    screen = Screen(output)
    choose(output, a_csv=b"review,answer\nFine,Yes\n")
    advice = re.compile(r"fields=\{.*?\}")
    expect(output.get_by_role("alert").first).to_contain_text(advice)
    typed = advice.findall(output.get_by_role("alert").first.inner_text())[-1]
    enter(output, "fields", typed)
    warning = row(screen, "Causes", "unread_field").inner_text()
    enter(output, "fields", f"{typed} {advice.findall(warning)[-1]}")
    expect(screen(".tk-headline")).to_contain_text("1 example: 0 findings")


def test_a_template_is_pasted_and_a_cut_answer_looks_cut(lab):
    start = "tokenizer='distilbert/distilgpt2', template=None, max_length=10, overflow='truncate'"
    output = lab.run(f"tk.explore(tk.encode_chats, {start})")
    expect(output.get_by_role("alert").first).to_contain_text("no chat template")
    output.get_by_label("chats").fill("user: Count\nassistant: one two three four five six")
    output.get_by_label("template", exact=True).fill(TEMPLATE)
    screen = Screen(output)
    expect(screen(".tk-mark[data-tone=accent]")).to_have_text([" one two three"])
    expect(screen(".tk-mark[data-tone=muted]")).to_contain_text(["four five six"])
    expect(screen("summary")).to_have_count(1)
    expect(screen.root).to_contain_text("lost 4 tokens, 4 of them from an answer")


def test_span_types_are_renamed_as_the_message_says(lab):
    start = "texts='Ada in May', spans=[(0, 3, 'PERSON'), (7, 10, 'DATE')], label_names=['PER']"
    output = lab.run(f"tk.explore(tk.align_spans, tokenizer={BERT}, {start}, rename=None)")
    expect(output.get_by_role("alert").first).to_contain_text("rename={'DATE': ..., 'PERSON': ...}")
    output.get_by_label("rename").fill("rename={'DATE': None, 'PERSON': 'PER'}")
    expect(Screen(output)(".tk-mark[data-label=PER]")).to_have_text(["Ada"])
