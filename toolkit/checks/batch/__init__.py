"""Checks of a batch that someone else made."""
