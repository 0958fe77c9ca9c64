"""Datasets: one row schema, written by every source and read by everything downstream."""
