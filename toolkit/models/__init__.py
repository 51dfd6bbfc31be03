"""What a model can honour, and inputs, collators and generation that respect it."""
