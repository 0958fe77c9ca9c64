"""Normalising and inflecting words, for scoring, concepts, knowledge and models alike."""
