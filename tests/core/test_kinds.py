"""The table of kinds holds every finding that the package makes, and the manual follows it."""

import ast

import toolkit as tk
from tests import kinds_page
from tests.support import ROOT
from toolkit.core.findings import KINDS, SEVERITIES


def test_the_manuals_page_is_current():
    written = kinds_page.PAGE.read_text(encoding="utf-8")
    assert written == kinds_page.page(), "python -m tests.kinds_page"


def test_each_kind_names_public_functions_and_a_severity():
    for name, kind in KINDS.items():
        assert kind.found_by and all(callable(getattr(tk, x)) for x in kind.found_by), name
        assert kind.severity.startswith(SEVERITIES), name


def test_every_kind_that_is_spelled_in_a_finding_is_in_the_table():
    spelled = {
        node.args[0].value
        for path in ROOT.glob("toolkit/**/*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Finding"
        if node.args and isinstance(node.args[0], ast.Constant)
    }
    assert len(spelled) > 20 and spelled <= KINDS.keys()
