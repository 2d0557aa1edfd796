"""Network parts, the training loop and the tuned path."""
