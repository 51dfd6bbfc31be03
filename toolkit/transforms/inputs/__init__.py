"""Reading and checking the arguments of each transform, before any tokenizer is called."""
