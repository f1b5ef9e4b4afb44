"""The folder of drives and models. luxfix names each file in it, and replaces none."""

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import BinaryIO, Literal

from luxfix.errors import InputError

Kind = Literal["drive", "site"]
_SUFFIXES = {"drive": ".csv", "site": ".lfx"}


@dataclass(frozen=True)
class Folder:
    path: Path

    def check(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for drives and models with -o.")

    def names(self, kind: Kind) -> list[str]:
        """The files of this kind, newest first. A link might lead out of the folder, and is none of them."""
        numbers = self._numbers(kind)
        own = (
            name for name in numbers if (self.path / name).is_file() and not (self.path / name).is_symlink()
        )
        return sorted(own, key=numbers.__getitem__, reverse=True)

    def find(self, name: object, *kinds: Kind) -> Path:
        """The file that the page means. Its word is only compared with the listing, and never opened."""
        for kind in kinds:
            for own in self.names(kind):
                if own == name:
                    return self.path / own
        raise InputError(f"There is no such file in {self.path}.")

    def create(self, kind: Kind) -> tuple[Path, BinaryIO]:
        """A new file with the next number, open for writing."""
        self.path.mkdir(parents=True, exist_ok=True)
        for number in count(max(self._numbers(kind).values(), default=0) + 1):
            path = self.path / f"{kind}-{number}{_SUFFIXES[kind]}"
            try:
                return path, path.open("xb")
            except FileExistsError:  # another luxfix shares the folder
                continue
        raise AssertionError

    def _numbers(self, kind: Kind) -> dict[str, int]:
        pattern = re.compile(rf"{kind}-([0-9]+){re.escape(_SUFFIXES[kind])}")
        matches = (pattern.fullmatch(path.name) for path in self.path.glob(f"{kind}-*"))
        return {match[0]: int(match[1]) for match in matches if match}
