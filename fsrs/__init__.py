"""A benchmark suite for few-shot learning in remote sensing."""
