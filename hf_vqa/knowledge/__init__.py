"""Facts, scene graphs, query layouts and their symbolic executor."""
