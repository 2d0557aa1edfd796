"""Draws from a dataset: the shots of an episode and the crops of a training step."""
