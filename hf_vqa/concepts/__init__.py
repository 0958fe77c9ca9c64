"""The structural label space: answers sorted into groups of rivals (DAG, section III-A)."""
