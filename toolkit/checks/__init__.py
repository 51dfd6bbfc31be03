"""Checks on what users bring: their batches, tokenizers and corpora."""
