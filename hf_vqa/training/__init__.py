"""Batching, the one training loop, and running a model over many questions."""
