"""Chats: which tokens get loss, under any chat template."""
