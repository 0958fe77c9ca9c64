"""VQA accuracy, the GQA metrics, triplet scores and submissions. Nothing here needs torch."""
