"""The one path from rows to answers, behind the pipeline, `ask`, `predict`, `evaluate` and the demo."""
