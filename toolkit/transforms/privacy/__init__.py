"""Privacy masks. Start with `rule`."""
