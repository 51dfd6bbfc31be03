"""A write that fails leaves the file that was there."""

import os
from contextlib import contextmanager

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell, new_notebook

import toolkit as tk
from toolkit.app.refresh import refresh

resource = pytest.importorskip("resource")
REPORT = tk.audit(tk.samples.tokenizer(), [None, "a <Sensitive>" * 9])


@contextmanager
def room_for(size):
    """As on a disk that fills up: writing past that many bytes of a file fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("save", [REPORT.save_html, REPORT.save_json, REPORT.save_csv])
def test_a_full_disk_leaves_the_old_file(save, tmp_path):
    path = tmp_path / "old"
    path.write_text("mine")
    with pytest.raises(tk.InputError, match="Cannot write"), room_for(100):
        save(path)
    assert path.read_text() == "mine" and os.listdir(tmp_path) == ["old"]


def test_a_full_disk_leaves_the_notebook(tmp_path):
    path = tmp_path / "mine.ipynb"
    nbformat.write(new_notebook(cells=[new_markdown_cell("x" * 3_000_000)]), path)
    before = path.read_bytes()
    with pytest.raises(tk.InputError, match="Cannot write"), room_for(2_000_000):
        refresh(path)
    assert path.read_bytes() == before


def test_a_link_and_the_permissions_are_kept(tmp_path):
    path, link = tmp_path / "private.json", tmp_path / "link.json"
    path.touch(0o600)
    link.symlink_to(path)
    REPORT.save_json(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert tk.load_audit(path).counts == REPORT.counts
