"""How each kind of panel is drawn in a matplotlib figure."""
