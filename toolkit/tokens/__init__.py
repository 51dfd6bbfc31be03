"""The token batch and its layout, and all that is asked of a tokenizer."""
