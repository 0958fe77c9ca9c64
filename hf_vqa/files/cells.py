"""CSV cells that a spreadsheet shows as text, and never runs as a formula."""

import re

# Apostrophes that the text already starts with get one more, which is what makes the inverse exact.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_SIGNED_NUMBER = re.compile(r"'*[+-][\d\s.,]*%?")


def spreadsheet_safe(text: str) -> str:
    """`=1+1` gives `'=1+1`. Numbers such as `-5` and `+44`, and all other text, stay as they are."""
    return f"'{text}" if _could_run(text) else text


def from_spreadsheet_safe(cell: str) -> str:
    """The text that `spreadsheet_safe` was given."""
    return cell[1:] if cell.startswith("'") and _could_run(cell) else cell


def _could_run(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)
