"""Looking at any arrays on their tokens, and comparing them: `show`, `diff`, and tokenizers."""
