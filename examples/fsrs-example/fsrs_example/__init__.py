"""Example plugins for fsrs."""
