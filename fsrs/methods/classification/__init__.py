"""Few-shot classifiers."""
