"""Mask rules, the forms derived from them, and the feed that models and proofs accept."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["rules"])  # for tk.rules
