"""A package as a ZIP file, or as the folder that unzipping gives."""

import hashlib
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .._files import Error, write_file
from . import manifest
from .manifest import Manifest

# Ours are not compressed, but a user may have zipped one again.
_MAX_GROWTH, _ALWAYS_ALLOWED_BYTES = 20, 64 << 20
# What zipfile raises for damage, encryption or an unknown method.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    """The same files give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content)
    write_file(path, buffer.getvalue())


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Error(f"{folder} exists already; name a new folder, or remove that one")


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Whole or not at all."""
    target = folder.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tidl-ep-", dir=target.parent) as scratch:
            for name, content in files.items():
                path = Path(scratch, "draft", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            Path(scratch, "draft").rename(target)
    except OSError as error:
        raise Error(f"cannot write {folder}: {error.strerror}") from error


@contextmanager
def opened(path: Path) -> Iterator[tuple[Path, Manifest]]:
    """A folder with the package's files, all whole. Only those that the manifest lists are taken from a ZIP file."""
    if not path.is_dir() and not path.is_file():
        raise Error(f"there is no package {path}; `tidl-ep package` writes one")
    with tempfile.TemporaryDirectory(prefix="tidl-ep-") as scratch:
        folder = path if path.is_dir() else Path(scratch)
        try:
            contents = _read_manifest(path) if path.is_dir() else _unzip(path, folder)
            for name, expected in contents.files.items():
                if _digest(folder / name) != expected:
                    raise Error(f"its file {name!r} is missing or damaged; copy the package again")
        except (Error, OSError) as error:
            raise Error(f"cannot use the package {path}: {error}") from error
        yield folder, contents


def _read_manifest(folder: Path) -> Manifest:
    if not (folder / manifest.NAME).is_file():
        raise Error(f"it has no {manifest.NAME}; `tidl-ep package` writes one")
    with (folder / manifest.NAME).open("rb") as file:
        return Manifest.decode(file.read(manifest.MAX_BYTES))


def _unzip(path: Path, folder: Path) -> Manifest:
    try:
        with zipfile.ZipFile(path) as archive:
            # Other methods unpack without a bound on memory.
            methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
            entries = {entry.filename: entry for entry in archive.infolist() if entry.compress_type in methods}
            if manifest.NAME not in entries:
                raise Error(f"it has no {manifest.NAME}; `tidl-ep package` writes one")
            with archive.open(entries[manifest.NAME]) as file:
                contents = Manifest.decode(file.read(manifest.MAX_BYTES))
            wanted = {name: entries[name] for name in contents.files if name in entries}
            _require_room(sum(entry.file_size for entry in wanted.values()), path, folder)
            for name, entry in wanted.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as source, (folder / name).open("xb") as copy:  # never as a link
                    shutil.copyfileobj(source, copy)
    except _ZIP_ERRORS as error:
        raise Error(f"it is no ZIP file, or is damaged ({error}); copy it again") from error
    return contents


def _require_room(size: int, path: Path, folder: Path) -> None:
    if size > max(_ALWAYS_ALLOWED_BYTES, _MAX_GROWTH * path.stat().st_size):
        raise Error(f"it unpacks to more than {_MAX_GROWTH} times its size; unzip it yourself, and name the folder")
    if size > shutil.disk_usage(folder).free:
        raise Error(f"{folder.parent} has no room for its {size} bytes; set TMPDIR to another folder")


def _digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
