"""Checks of a whole run: its batches, its records, its step, and how its model is served."""
