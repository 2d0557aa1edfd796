"""Few-shot detectors."""
