"""Showing results: the evaluation page, and the evidence for one answer."""
