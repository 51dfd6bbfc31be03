"""Live controls, samples and the command line."""
