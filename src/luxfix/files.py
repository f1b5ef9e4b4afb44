"""Reading text, and writing so that nothing is lost unsaid."""

import os
import re
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import BinaryIO, TextIO

from luxfix.errors import InputError

PathLike = str | os.PathLike[str]

_SAMPLE_BYTES = 1 << 20
# Offered every code page, the detector takes the "µW" of a Western header for a Chinese or Thai word.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1250", "cp1251", "cp1252", "cp932", "gb18030"]


def open_text(path: PathLike, newline: str | None = None) -> TextIO:
    """A text file in whatever encoding it was saved. A byte that does not belong to it reads as U+FFFD."""
    import chardet

    with Path(path).open("rb") as file:
        first, *lines = re.split(rb"[\0-\x1f]", file.read(_SAMPLE_BYTES))
    # Rows of numbers would drown the few words that show the encoding. With no such word, it is UTF-8.
    words = b"\n".join([b"" if first.isascii() else first, *(line for line in lines if not line.isascii())])
    encoding = chardet.detect(words, include_encodings=_ENCODINGS, prefer_superset=True)["encoding"]
    return Path(path).open(encoding=encoding, errors="replace", newline=newline)


def read_text(path: PathLike) -> str:
    """The whole text of a file, with its own line endings."""
    with open_text(path, newline="") as file:
        return file.read()


@contextmanager
def writing(path: PathLike, in_place: bool = False) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` once the block has ended without an error, or `in_place` at once."""
    in_place = in_place or Path(path).is_char_device() or Path(path).is_fifo()  # which cannot be replaced
    target = Path(path).resolve()
    draft = Path(path) if in_place else target.with_name(f".luxfix-{secrets.token_hex(6)}.part")
    try:
        with _orderly_exit(), draft.open("wb" if in_place else "xb") as file:
            yield file
            if in_place:
                return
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
        if not in_place:
            draft.unlink(missing_ok=True)


@contextmanager
def _orderly_exit() -> Iterator[None]:
    """Let SIGTERM and SIGHUP close open files, as Ctrl-C does. Under `nohup`, SIGHUP stays ignored."""
    allowed = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in signal.Signals if allowed and stop.name in ("SIGTERM", "SIGHUP")]
    stops = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in stops:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)


@contextmanager
def standard_output() -> Iterator[None]:
    """Print in UTF-8 and through a buffer. Unbuffered, Python drops what a full disk does not take."""
    if (stdout := sys.__stdout__) is None or stdout is not sys.stdout:  # a notebook's, say
        yield
        return
    stdout.flush()
    with (
        open(stdout.fileno(), "w", 1, "utf-8", "backslashreplace", closefd=False) as lines,
        redirect_stdout(lines),
    ):
        yield


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with writing(path) as file:
        file.write(text.encode())


def split_topic(path: Path) -> tuple[Path, str | None]:
    """`BAG:/TOPIC` as the bag and the topic. Any other path has no topic."""
    bag, colon, topic = path.as_posix().rpartition(":")
    if not colon or path.exists() or not bag or not Path(bag).exists():
        return path, None
    return Path(bag), "/" + topic.lstrip("/")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    named = [split_topic(path)[0] for path in inputs if path is not None]
    parts = [
        part for path in named if (path / "metadata.yaml").is_file() for part in path.iterdir()
    ]  # of bags
    sources = [path for path in named + parts if path.exists()]
    for output in filter(None, outputs):
        if output.is_dir():
            raise InputError(f"{output} is a folder. Name a file to write.")
        if not output.parent.is_dir():
            raise InputError(f"Cannot write {output}: there is no folder {output.parent}. Create it first.")
        if output.is_file() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is also an input and would be lost. Choose another output name.")
