"""See and prove what a transformer is fed.

`__init__.pyi` lists the names. Each is imported on first use, so this loads no heavy library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
