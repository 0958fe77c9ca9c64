"""The paper's way to a label space (section III-A): k-means over word vectors."""

import numpy as np


def k_means(vectors: np.ndarray, count: int, seed: int = 0) -> list[np.ndarray]:
    """The row numbers of each cluster, largest first. Equal vectors cannot be parted, so there may be fewer."""
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(vectors, axis=0)))
    labels = KMeans(count, n_init=3, random_state=seed).fit_predict(vectors)
    return sorted((np.flatnonzero(labels == label) for label in np.unique(labels)), key=lambda rows: (-len(rows), rows[0]))


def central_member(vectors: np.ndarray, rows: np.ndarray) -> int:
    return int(rows[(vectors[rows] @ vectors[rows].mean(axis=0)).argmax()])
