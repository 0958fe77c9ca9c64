"""Reading tables and sources, safe writing, and hashing."""
