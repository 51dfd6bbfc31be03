import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.support import TOKENIZERS
from toolkit.app import cli
from toolkit.app.cli import main


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def audit(content, *more, name="x.jsonl"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return main(["audit", name, "--tokenizer", TOKENIZERS["uncased"], *more])

    return audit


@pytest.mark.parametrize(
    ("content", "more", "status"),
    [
        ('"fine"', ["--fail-on", "warning"], 0),
        ('"a 🦩"', [], 0),
        ('"a 🦩"', ["--fail-on", "warning"], 1),
        ('"a b c"', ["--fail-on", "warning", "--max-length", "4"], 1),
        ('"a 🦩 c"', ["--fail-on", "warning", "--max-length", "4", "--ignore", "truncated"], 1),
        ('"🦩 [SEP]"', ["--fail-on", "info", "--ignore", "unknown_token,special_token_in_text"], 0),
        ('"fine"', ["--ignore", "truncation"], 2),
        ('"a <Sensitive>"', [], 1),
        ('"fine"\n{broken', [], 1),
        ("", [], 1),
        ('"fine"', ["--format", "xml"], 2),
        ('"fine"', ["--json", "absent/out.json"], 2),
    ],
)
def test_exit_status(audit, content, more, status):
    assert audit(content, *more) == status


def test_a_failing_audit_says_why_and_still_writes_its_files(audit, tmp_path, capsys):
    assert audit('"a 🦩"\n{broken', "--html", "a.html", "--json", "a.json", "--csv", "a.csv") == 1
    printed = capsys.readouterr()
    assert "x.jsonl, line 2 (record 1): This is not valid JSON" in printed.out
    assert printed.err == "toolkit: 1 finding of severity error or worse.\n"
    assert json.loads((tmp_path / "a.json").read_text())["examples"] == 1
    assert "Audit of 1 example" in (tmp_path / "a.html").read_text("utf-8")
    assert "unknown_token" in (tmp_path / "a.csv").read_text("utf-8")


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"{version('token-inspection-toolkit')}\n"


def test_a_run_is_mirrored_by_its_template_and_options(audit, tmp_path, capsys):
    (tmp_path / "t.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ end }}{% endfor %}"
    )
    chat = json.dumps({"messages": [{"role": x, "content": "Hi"} for x in ("user", "assistant")]})
    flags = ["--template", "t.jinja", "--template-options", '{"end": "[SEP]"}', "--train-on", "all"]
    assert audit(chat) == 1
    assert audit(chat, *flags, "--fail-on", "warning") == 0
    assert "100.0% of the chats' tokens are trained" in capsys.readouterr().out
    assert audit(chat, *flags, "--json", "t.jinja") == 2


def test_the_corpus_is_never_overwritten(audit, tmp_path):
    assert audit('["a"]', "--json", "./x.json", name="x.json") == 2
    assert (tmp_path / "x.json").read_text() == '["a"]'


@pytest.mark.parametrize("corpus", ["doc.ann", "doc.txt", "."])
@pytest.mark.parametrize("output", ["doc.ann", "doc.txt", "link.csv"])
def test_no_file_of_a_brat_corpus_is_overwritten(tmp_path, monkeypatch, corpus, output):
    monkeypatch.chdir(tmp_path)
    files = {tmp_path / "doc.txt": "Ada", tmp_path / "doc.ann": "T1\tP 0 3\tAda"}
    for path, text in files.items():
        path.write_text(text)
    (tmp_path / "link.csv").symlink_to("doc.txt")
    assert main(["audit", corpus, "--tokenizer", TOKENIZERS["uncased"], "--csv", output]) == 2
    assert {path: path.read_text() for path in files} == files


def test_one_file_cannot_take_two_outputs(audit, capsys):
    assert audit('"a"', "--json", "out", "--csv", "./out") == 2
    assert "named for two outputs" in capsys.readouterr().err


def test_the_format_and_the_fields_are_printed(audit, capsys):
    record = '{"body": "a", "id": 1, "answer": "b"}'
    assert audit(record, "--fail-on", "warning") == 1
    printed = capsys.readouterr().out
    assert "Read as jsonl: text from 'body'.\n  Not read: answer, id.\n  Looked for: " in printed
    assert 'fields={"answer": None}' in printed and "None} is --field notes=" in printed
    assert audit(record, "--fail-on", "warning", "--field", "answer=") == 0
    assert audit(record, "--fail-on", "warning", "--field", 'fields={"answer": None}') == 0


def test_fields_are_named_or_numbered(audit, capsys):
    assert audit("id,review\n1,a\n", name="x.csv") == 2
    assert "--field text=" in capsys.readouterr().err
    assert audit("id,review\n1,a\n", "--field", "text=review", name="x.csv") == 0
    assert audit("1,a\n2,b\n", "--field", "text=1", name="x.csv") == 0
    assert "Audit of 2 examples" in capsys.readouterr().out


@pytest.fixture
def packaged(tmp_path, monkeypatch):
    home = tmp_path / "package"
    (home / ".ipynb_checkpoints").mkdir(parents=True)
    for name in ("1.ipynb", "2.ipynb", "3.ipynb", ".ipynb_checkpoints/1.ipynb"):
        (home / name).write_text("new")
    monkeypatch.setattr(cli, "_HOMES", (tmp_path / "absent", home))


def test_notebooks_are_copied_but_never_over_edits(packaged, tmp_path):
    folder = tmp_path / "mine"
    assert cli.copy_notebooks(folder) == []
    (folder / "1.ipynb").write_text("edited")
    (folder / "2.ipynb").unlink()
    assert cli.copy_notebooks(folder) == [folder / "1.ipynb"]
    assert [path.read_text() for path in sorted(folder.iterdir())] == ["edited", "new", "new"]


@pytest.mark.parametrize("folder", [[], ["mine"]])
def test_further_arguments_reach_jupyterlab(packaged, tmp_path, folder):
    # --show-config-json makes the real JupyterLab print its settings, where it would serve.
    code = (
        "import pathlib, sys; from toolkit.app import cli; "
        "cli._HOMES = [pathlib.Path('package')]; sys.exit(cli.main())"
    )
    command = [sys.executable, "-c", code, "lab", *folder, "--port", "8899", "--show-config-json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    copy = (tmp_path / (folder or ["toolkit-notebooks"])[0]).resolve()
    settings = json.loads(done.stdout)["ServerApp"]
    assert (int(settings["port"]), settings["root_dir"]) == (8899, str(copy))
    assert list(copy.glob("*.ipynb"))
