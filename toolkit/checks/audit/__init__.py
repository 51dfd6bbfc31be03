"""Audits of whole corpora."""
