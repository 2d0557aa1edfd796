"""The main command, and timings."""
