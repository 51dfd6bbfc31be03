"""Entities as tags: their schemes, windows over a long text, and the score of predictions."""
