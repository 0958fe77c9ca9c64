"""The text that a spreadsheet shows for a number, date or time, in the formats that typing one brings about."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

_LITERAL = r'"[^"]*"|\\.|\[\$[^\]]*\]|[_*].|[ $€£¥°]'
_NUMBER = re.compile(rf"((?:{_LITERAL})*)([#,]*0+|#)(?:\.(0+))?(%?)((?:{_LITERAL})*)")
_TIME_PART = re.compile(rf"{_LITERAL}|am/pm|\[h+\]|y+|m+|d+|h+|s+|.", re.IGNORECASE)
_READERS_OWN_DATE = {"mm-dd-yy": "yyyy-mm-dd"}  # stored so, and shown as each computer's language has it


def shown_text(value: Any, number_format: str = "General") -> str | None:
    """`0.5` in the format `0%` is `50%`. None if the format is beyond this."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return value.strip()
    if number_format.casefold() in ("general", "@"):
        return (
            f"{value:.15g}" if isinstance(value, float) else str(value)
        )  # Excel keeps 15 digits, and stores 2 as 2.0
    sections = re.sub(r"\[[A-Za-z]{3,}\d*\]", "", number_format).split(";")  # less any colour
    if isinstance(value, date | time | timedelta):
        return _shown_time(value, _READERS_OWN_DATE.get(sections[0], sections[0]))
    if not (match := _NUMBER.fullmatch(sections[0])):
        return None
    before, whole, decimals, percent, after = match.groups("")
    number = Decimal(f"{abs(value):.15g}").scaleb(2 * bool(percent) + len(decimals))
    number = number.to_integral_value(ROUND_HALF_UP).scaleb(-len(decimals))
    width = whole.count("0") + len(decimals) + bool(decimals)
    digits = f"{number:0{max(width, 1)}{',' * (',' in whole)}.{len(decimals)}f}"
    return "-" * (value < 0) + f"{_literal(before)}{digits}{percent}{_literal(after)}".strip()


def _literal(text: str) -> str:
    return re.sub(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|[_*].', r"\1\2\3", text)


def _shown_time(value: date | time | timedelta, number_format: str) -> str | None:
    start = datetime(1900, 1, 1)
    if isinstance(value, timedelta):
        moment = start + value
    elif isinstance(value, time):
        moment = datetime.combine(start, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    parts = _TIME_PART.findall(number_format)
    codes = [part.lower() for part in parts]
    hour = int(f"{moment:%I}") if "am/pm" in codes else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
    shown = []
    for at, code in enumerate(codes):
        if code in names:
            shown.append(moment.strftime(names[code]))
        elif code.startswith("[h"):
            shown.append(str((moment - start) // timedelta(hours=1)).zfill(len(code) - 2))
        elif code[0] in numbers and len(code) < 3:
            earlier, later = "".join(codes[max(at - 2, 0) : at]), "".join(codes[at + 1 : at + 3])
            is_minute = code[0] == "m" and ("h" in earlier or "s" in later)
            shown.append(str(moment.minute if is_minute else numbers[code[0]]).zfill(len(code)))
        elif code[0].isascii() and code[0].isalnum():
            return None
        else:
            shown.append(_literal(parts[at]))
    return "".join(shown).strip()
