"""Typed character spans as token tags, and back."""
