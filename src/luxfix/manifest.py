"""Folders that a command fills with many files, and fills again when it is run again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from luxfix.errors import InputError
from luxfix.files import write_text


@dataclass(frozen=True)
class Manifest:
    """Digests of what a command wrote in a folder. It replaces those files alone, and only if unchanged."""

    folder: Path
    command: str

    def check(self, *paths: Path) -> None:
        """Make the folder, and refuse if writing these paths would lose anything."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Name a folder with -o.")
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            if path.exists() and not (path.is_file() and _digest(path) in self._digests()):
                raise InputError(
                    f"{path} is not as luxfix {self.command} left it, and would be lost. "
                    "Move it away, or choose another folder with -o."
                )

    @contextmanager
    def replacing(self, *paths: Path) -> Iterator[None]:
        """Check the paths, and record what the block writes to them."""
        self.check(*paths)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            digests = self._digests() | {_digest(path) for path in paths if path.is_file()}
            write_text(self._path, "\n".join(sorted(digests)))

    @property
    def _path(self) -> Path:
        return self.folder / f".luxfix-{self.command}"

    def _digests(self) -> set[str]:
        return set(self._path.read_text(errors="replace").split()) if self._path.is_file() else set()


def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()
