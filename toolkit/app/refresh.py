"""Run a notebook and store its outputs, leaving out whatever differs between runs and machines."""

from pathlib import Path

import nbformat
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from toolkit.core.errors import InputError
from toolkit.core.saving import write_file

WIDGET = "application/vnd.jupyter.widget-view+json"
_KERNEL = {"display_name": "Python 3", "language": "python", "name": NATIVE_KERNEL_NAME}


def refresh(path: Path) -> None:
    """Run the notebook in its own folder. A failed cell, or an edit meanwhile, leaves it alone."""
    saved, notebook = read_notebook(path)
    run_notebook(notebook, path.parent, f"{path} is unchanged")
    if not path.is_file() or path.read_bytes() != saved:
        raise InputError(
            f"{path} was changed while it ran, so its outputs were not stored. Refresh it again."
        )
    write_file(path, f"{nbformat.writes(notebook)}\n".encode())


def read_notebook(path: Path) -> tuple[bytes, NotebookNode]:
    """The file's bytes, and the notebook that they hold."""
    try:
        saved = path.read_bytes()
        return saved, nbformat.reads(saved.decode(), as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InputError(f"{path} cannot be read as a notebook: {error}") from error


def run_notebook(notebook: NotebookNode, folder: Path, if_it_fails: str) -> None:
    """Give the notebook new outputs. `if_it_fails` begins the message about a failed cell."""
    # With no folders to search, the only kernel is this interpreter's own.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook,
        km=kernel,
        resources={"metadata": {"path": str(folder)}},
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    )
    try:
        client.execute(cleanup_kc=True)
    except (CellExecutionError, DeadKernelError) as error:
        raise InputError(f"{if_it_fails}, because a cell failed. {error}") from error

    notebook.metadata.pop("widgets", None)
    notebook.metadata.update(kernelspec=_KERNEL, language_info={"name": "python"})
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in map(_portable, cell.outputs) if output]


def _portable(output: NotebookNode) -> NotebookNode | None:
    if output.output_type == "error":  # An expected error: its traceback names local files.
        output.traceback = [f"{output.ename}: {output.evalue}"]
    if "data" in output:
        # A widget's id is random, and without its state it reopens as "model not found".
        output.data.pop(WIDGET, None)
        return output if output.data else None
    return output
