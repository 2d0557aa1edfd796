"""Datasets: their catalogue, their readers and their imagery."""
