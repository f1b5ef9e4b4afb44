"""Reading text, and writing files whole or not at all."""

import math
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from luxfix.errors import InputError

PathLike = str | os.PathLike[str]

# In order of preference. A table has too few words for the detector's own ranking, which takes short
# Western files for Chinese and some UTF-8 for Windows-1252.
_ENCODINGS = ["utf_16", "utf_8", "cp1252", "cp1250", "cp1251", "cp932", "gb18030"]


def encoding_of(start: bytes, path: PathLike) -> str:
    """The first codec that can decode the start of a file."""
    matches = from_bytes(start, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    for name in _ENCODINGS:
        if name in possible:
            return "utf_8_sig" if name == "utf_8" else name
    raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")


def read_text(path: PathLike) -> str:
    """The text of a file in UTF-8, UTF-16 or a Windows encoding, without any BOM."""
    raw = Path(path).read_bytes()
    return raw.decode(encoding_of(raw, path))


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only once the block has ended without an error."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # /dev/stdout cannot be replaced
        with Path(path).open("wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".luxfix-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with writing(path) as file:
        file.write(text.encode())


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    sources = [path for path in inputs if path is not None and path.exists()]
    for output in filter(None, outputs):
        if output.is_dir():
            raise InputError(f"{output} is a folder. Name a file to write.")
        if not output.parent.is_dir():
            raise InputError(f"Cannot write {output}: there is no folder {output.parent}. Create it first.")
        if output.is_file() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is also an input and would be lost. Choose another output name.")
