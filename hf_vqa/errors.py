"""The one exception that means "the input is wrong", and a way to report many faults at once."""

SHOWN_PROBLEMS = 20


class InputError(ValueError):
    """A fault in something the user gave. The command line prints its message with no traceback."""


class Problems:
    """Collects faults, so that all of them are reported together before long work starts."""

    def __init__(self, source: object) -> None:
        self.source = source
        self.count = 0
        self.shown: list[str] = []

    def add(self, message: str) -> None:
        self.count += 1
        if len(self.shown) < SHOWN_PROBLEMS:
            self.shown.append(message)

    def raise_if_any(self, advice: str = "") -> None:
        if not self.count:
            return
        if self.count == 1:
            lines = [f"{self.source}: {self.shown[0]}"]
        else:
            lines = [f"{self.source}: {self.count:,} problems", *(f"  {message}" for message in self.shown)]
        if self.count > len(self.shown):
            lines.append(f"  and {self.count - len(self.shown):,} more")
        raise InputError("\n".join([*lines, advice] if advice else lines))


def check_format_version(source: object, found: object, newest: int) -> None:
    """Refuses stored data whose format this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{source}: has no valid format version (found {found!r}), so it is damaged")
    if found > newest:
        raise InputError(
            f"{source}: has format version {found}, and this release reads up to {newest}. Upgrade hf_vqa."
        )
