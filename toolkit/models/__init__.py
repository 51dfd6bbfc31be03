"""Model-ready inputs, collators, proofs on the real model, and generation."""
