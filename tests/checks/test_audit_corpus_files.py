"""No way of saving an audit overwrites a file of its corpus."""

import os
from pathlib import Path

import pytest
from datasets import Dataset, load_from_disk

import toolkit as tk
from toolkit.app.cli import main

WORDS = tk.samples.tokenizer()
FORMS = ("csv", "json", "html")
CONTENT = "text\nThe ferry was late\n"


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """Two files, of which the second has no record that an audit could list."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("data").mkdir()
    Path("data/a.csv").write_text(CONTENT)
    Path("data/b.csv").write_text("text\n")
    return tmp_path / "data"


def assert_refused(report, *paths):
    for path in paths:
        before = Path(os.path.realpath(os.path.expanduser(path))).read_bytes()
        for form in FORMS:
            with pytest.raises(tk.InputError, match="is part of the corpus"):
                getattr(report, f"save_{form}")(path)
        assert Path(os.path.realpath(os.path.expanduser(path))).read_bytes() == before


def test_by_any_name_of_the_file(corpus):
    Path("soft.csv").symlink_to("data/a.csv")
    Path("hard.csv").hardlink_to("data/a.csv")
    Path("folder").symlink_to("data")
    names = "data/a.csv", corpus / "a.csv", "~/data/a.csv", "data/none/../a.csv", "folder/a.csv"
    for given in "data/a.csv", "soft.csv":
        assert_refused(tk.audit(WORDS, given), *names, "soft.csv", "hard.csv")


def test_by_any_way_of_giving_the_corpus(corpus):
    for given in "data", sorted(corpus.glob("*.csv")), tk.read("data"):
        assert_refused(tk.audit(WORDS, given), "data/a.csv", "data/b.csv")
    examples = tk.read("data/a.csv")
    for given in list(examples), iter(examples):
        assert_refused(tk.audit(WORDS, given), "data/a.csv")
    with open("data/a.csv") as lines:
        assert_refused(tk.audit(WORDS, (line for line in tk.read("data"))), "data/a.csv")
        assert_refused(tk.audit(WORDS, lines), "data/a.csv")
    Dataset.from_dict({"text": ["a"]}).save_to_disk("saved")
    assert_refused(tk.audit(WORDS, load_from_disk("saved")), *Path("saved").glob("*.arrow"))


def test_after_merging_loading_and_changing_folder(corpus, monkeypatch):
    tk.audit(WORDS, "data").save_json("audit.json")
    loaded = tk.load_audit("audit.json")
    loaded.save_json("audit.json")  # an audit's own file may be replaced
    monkeypatch.chdir(corpus)
    for report in loaded, tk.audit(WORDS, ["a"]).merge(loaded):
        assert_refused(report, "a.csv", "b.csv")


@pytest.mark.parametrize("form", FORMS)
def test_on_the_command_line(corpus, capsys, form):
    Path("hard.csv").hardlink_to("data/a.csv")
    assert main(["audit", "data", "--tokenizer", "any", f"--{form}", "hard.csv"]) == 2
    assert "part of the corpus" in capsys.readouterr().err
    assert Path("data/a.csv").read_text() == CONTENT
