"""The model file: a zip of a JSON document, the arrays that it names, and their checksum. None is code."""

import json
from collections.abc import Iterable
from dataclasses import is_dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from pydantic import BaseModel, ConfigDict

from luxfix.errors import InputError
from luxfix.files import PathLike, writing

FORMAT_VERSION = 3
MAX_UNPACKED_BYTES = 2**30
_MAX_DOCUMENT_BYTES = 2**24  # parsed JSON takes many times its size
_DOCUMENT, _CHECKSUM = "model.json", "checksum.txt"
_ARRAY = "$array"


class Stored(BaseModel):
    """An immutable part of a model. Its fields are what the file holds: plain values, arrays and parts."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


def fields_of(part: Any) -> dict[str, Any]:
    """The fields of a pydantic model, a named tuple or a data class, by name."""
    names = type(part).model_fields if isinstance(part, BaseModel) else type(part).__annotations__
    return {name: getattr(part, name) for name in names}


def write_archive(path: PathLike, content: dict[str, Any], version: int = FORMAT_VERSION) -> None:
    """Store nested plain values and arrays. The same content gives the same bytes."""
    members: dict[str, bytes] = {}

    def plain(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if hasattr(value, "_asdict") or isinstance(value, BaseModel) or is_dataclass(value):
            value = fields_of(value)
        if isinstance(value, dict):
            return {key: plain(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [plain(part) for part in value]
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise InputError(
                f"A model file holds plain values and arrays only, so it cannot hold {type(value).__name__}. "
                "To save a method of your own, write it as a luxfix.Method."
            )
        name, data = f"arrays/{len(members)}.npy", BytesIO()
        np.save(data, value, allow_pickle=False)
        members[name] = data.getvalue()
        return {_ARRAY: name}

    document = json.dumps(plain({"format_version": version, **content}), indent=1)
    members[_DOCUMENT] = document.encode()
    if len(members[_DOCUMENT]) > _MAX_DOCUMENT_BYTES:
        raise InputError(f"The model has too many plain values for {path}. Keep its tables in NumPy arrays.")
    members[_CHECKSUM] = _checksum(members.values())
    _check_size(path, sum(map(len, members.values())))
    with writing(path) as file, ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED)


def read_archive(path: PathLike) -> tuple[int, dict[str, Any]]:
    """The format version and the content that `write_archive` stored."""
    with Path(path).open("rb") as file:
        try:
            with ZipFile(file) as archive:
                return _content(archive, path)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy's header parser raise a dozen kinds
            raise damaged(path) from error


def _content(archive: ZipFile, path: PathLike) -> tuple[int, dict[str, Any]]:
    _check_size(path, sum(member.file_size for member in archive.infolist()))
    if archive.getinfo(_DOCUMENT).file_size > _MAX_DOCUMENT_BYTES:
        raise damaged(path)
    document = _unpack(archive, _DOCUMENT)
    if (version := json.loads(document)["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer luxfix; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade luxfix."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise damaged(path)
    members: dict[str, bytes] = {}

    def with_arrays(part: dict[str, Any]) -> Any:
        if _ARRAY not in part:
            return part
        if (name := part[_ARRAY]) in members:  # it would take more memory than the sizes say
            raise damaged(path)
        members[name] = _unpack(archive, name)
        return _array(members[name])

    content = json.loads(document, object_hook=with_arrays)
    # The zip's own sums cannot tell an edit, and two names swapped would give confident, wrong fixes.
    if _unpack(archive, _CHECKSUM) != _checksum([*members.values(), document]):
        raise damaged(path)
    return version, {key: value for key, value in content.items() if key != "format_version"}


def _unpack(archive: ZipFile, name: str) -> bytes:
    """No more than the size stated. zipfile keeps to that only for deflate, and only if given a length."""
    member = archive.getinfo(name)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError(f"{name} is not deflated")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _checksum(members: Iterable[bytes]) -> bytes:
    return sha256(b"".join(sha256(data).digest() for data in members)).hexdigest().encode()


def damaged(path: PathLike) -> InputError:
    """The error for a file that holds no usable model."""
    return InputError(f"{path} is damaged or edited, or is not a luxfix model. Make one with `luxfix fit`.")


def _array(data: bytes) -> Any:
    # np.load would take the memory that the header claims before it finds the data missing.
    file = BytesIO(data)
    np.lib.format.read_magic(file)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
    return (
        np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if by_column else "C").copy()
    )


def _check_size(path: PathLike, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 2**30:.1f} GiB, and the limit for a model is "
            f"{MAX_UNPACKED_BYTES / 2**30:.0f} GiB. Fit it on fewer rows."
        )
