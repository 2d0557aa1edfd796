"""The episodic loop, with its protocols, metrics, timing, cache and records."""
