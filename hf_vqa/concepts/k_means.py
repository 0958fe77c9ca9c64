"""Clusters of word vectors, each as the row numbers of its members."""

import numpy as np

STARTS = 3


def k_means(vectors: np.ndarray, count: int, seed: int = 0) -> list[np.ndarray]:
    """Equal vectors cannot be parted, so there may be fewer than `count` clusters."""
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(vectors, axis=0)))
    return rows_by_label(KMeans(count, n_init=STARTS, random_state=seed).fit_predict(vectors))


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """The largest cluster comes first."""
    clusters = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return sorted(clusters, key=lambda rows: (-len(rows), rows[0]))


def central_member(vectors: np.ndarray, rows: np.ndarray) -> int:
    return int(rows[(vectors[rows] @ vectors[rows].mean(axis=0)).argmax()])
