"""Word-to-subword alignment."""
