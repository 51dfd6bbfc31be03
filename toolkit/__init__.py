"""See and prove what a transformer is fed.

`__init__.pyi` lists the names. Each is imported on first use, so this loads no heavy library.
"""

from importlib import metadata

import lazy_loader


def _check_transformers() -> None:
    """Version 4 would fail later on, with errors that blame a tokenizer or a model."""
    try:
        version = metadata.version("transformers")
    except metadata.PackageNotFoundError:  # importing it will say so
        return
    if int(version.partition(".")[0]) < 5:
        raise ImportError(
            f"transformers {version} is too old: toolkit needs 5.3 or later. Upgrade it with "
            'pip install --upgrade "transformers>=5.3".'
        )


_check_transformers()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
