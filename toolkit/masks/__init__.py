"""Mask rules, the forms derived from them, and the feed that models and proofs accept."""
