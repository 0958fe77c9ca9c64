"""From photos to region features, and the store that keeps them."""
