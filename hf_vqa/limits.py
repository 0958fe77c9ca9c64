"""Limits on input, all well above real use. Past one, input is refused before any work is spent on it."""

MAX_PIXELS = 120_000_000
MAX_RESOLUTION = 1_024  # the side, in pixels, at which BLIP may read a photo
MAX_QUESTION_CHARACTERS = 1_000
MAX_CHOICES = 500
MAX_LAYOUT_DEPTH = 8
MAX_UPLOAD_BYTES = 30 * 2**20
MAX_DEMO_EDITS = 100  # facts, and likewise concepts, that one visitor of the demo may add
MAX_DEMO_QUEUE = 32
MAX_DEMO_BATCH = 64  # questions in one call of the demo's API
