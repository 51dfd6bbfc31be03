"""Two texts in a row: sentence pairs, and questions with their answers."""
