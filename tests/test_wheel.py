import zipfile

import pytest

from tests.support import ROOT


def test_the_wheel_carries_the_widget_and_the_notebooks(tmp_path):
    builders = pytest.importorskip("hatchling.builders.wheel")
    (wheel,) = builders.WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    packed = set(zipfile.ZipFile(wheel).namelist())
    web = {f"toolkit/views/web/{path.name}" for path in ROOT.glob("toolkit/views/web/*")}
    notebooks = {f"toolkit/app/notebooks/{path.name}" for path in ROOT.glob("notebooks/*.ipynb")}
    assert web and notebooks and web | notebooks <= packed
    assert not [name for name in packed if not name.startswith(("toolkit/", "token_inspection"))]
