"""Give a user their own copy of the notebooks, and open it in JupyterLab."""

from collections.abc import Sequence
from pathlib import Path

from toolkit.core.errors import InputError
from toolkit.core.saving import write_file

# Where a wheel holds them, and where a checkout does.
_HOMES = (Path(__file__).parent / "notebooks", Path(__file__).parents[2] / "notebooks")


def copy_notebooks(folder: Path) -> list[Path]:
    """Copy the files that `folder` lacks. Returns those that it holds in another version."""
    home = next((home for home in _HOMES if any(home.glob("*.ipynb"))), None)
    if home is None:
        raise InputError("This installation has no notebooks. Install the package again.")
    kept = []
    for source in sorted(home.rglob("*")):
        name = source.relative_to(home)
        if source.is_dir() or any(part.startswith((".", "__")) for part in name.parts):
            continue
        target = folder / name
        if not (target.exists() or target.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            write_file(target, source.read_bytes())
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            kept.append(target)
    return kept


def open_lab(folder: Path, arguments: Sequence[str]) -> None:
    from jupyterlab.labapp import LabApp

    LabApp.launch_instance([f"--ServerApp.root_dir={folder.resolve()}", *arguments])
