"""Chats as a template renders them: where each message lies, and where each turn does."""
