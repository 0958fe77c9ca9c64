"""The photos in a folder."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from hf_vqa.files.pictures import PHOTO_ENDINGS

logger = logging.getLogger(__name__)

_HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")  # what systems keep beside photos: thumbnails, deleted ones


def photos_in(folder: Path, quiet: bool = False) -> Iterator[str]:
    """Paths from `folder`, at any depth and in order, a folder at a time. Unless `quiet`, it says what is left out."""
    others: Counter[str] = Counter()

    def note(message: object) -> None:
        logger.log(logging.DEBUG if quiet else logging.WARNING, f"Left out: {message}")

    for current, subfolders, names in os.walk(folder, onerror=note, followlinks=True):
        here = Path(current).relative_to(folder)
        if any(Path(current).samefile(folder / above) for above in here.parents):  # a link that leads back up
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(_HIDDEN))
        for name in sorted(name for name in names if not name.startswith(_HIDDEN)):
            if (ending := Path(name).suffix.lower()) in PHOTO_ENDINGS:
                yield (here / name).as_posix()
            else:
                others[ending or "no ending"] += 1
    if others:
        kinds = ", ".join(f"{count:,} {ending}" for ending, count in others.most_common(5))
        note(f"the files in {folder} that are not photos of a known format ({kinds}).")
