"""Builds an HVQR-style benchmark from scene graphs and facts (section III of the paper)."""
