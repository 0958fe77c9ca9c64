"""The word-level tokenizer's reserved entries. Importing this loads no transformers."""

PAD, UNKNOWN = "[PAD]", "[UNK]"
UNKNOWN_ID = 1
