"""Opens image files with Pillow, finds their pages, and says why one cannot be opened."""

import itertools
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

from .._files import Error
from .notes import Notes

MAX_PIXELS = 1 << 28

# Pillow recognises these but has no decoder, or would hand the file to Ghostscript.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
_NOT_PAGED = {"MPO", "PSD"}  # what follows the picture is a phone's preview or gain map, or layers
_FOREIGN_SUFFIXES = {".heic", ".heif", ".hif", ".avif", ".jxl", ".jxr", ".exr", ".hdr", ".dcm", ".svg", ".eps"}
_FOREIGN_SUFFIXES |= {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"}
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")
_PREVIEW_OR_MASK = 0b101  # in a TIFF page's NewSubfileType

_settings_lock = threading.RLock()


class ImageFiles:
    """Keeps a file of pages open, since reaching a page means going through those before it."""

    def __init__(self) -> None:
        self._held: tuple[Path, ImageFile.ImageFile] | None = None
        self._close: weakref.finalize | None = None

    @contextmanager
    def opened(self, path: Path, page: int | None) -> Iterator[ImageFile.ImageFile]:
        if page is None:
            with opened(path) as image:
                yield image
            return
        with _reading(path):
            if not self._held or self._held[0] != path or self._held[1].tell() >= page:
                if self._close:
                    self._close()
                self._held = path, Image.open(path, formats=_formats(path))
                self._close = weakref.finalize(self, self._held[1].close)
            self._held[1].seek(page)
            yield self._held[1]


@contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    with _reading(path), Image.open(path, formats=_formats(path)) as image:
        yield image


def is_image(path: Path) -> bool:
    """Whether Pillow knows the header. If the rest is damaged or too large, reading it says so."""
    try:
        with opened(path):
            return True
    except Error as error:
        return isinstance(error.__cause__, Image.DecompressionBombError)


def has_image_suffix(name: str) -> bool:
    suffix = "." + name.rpartition(".")[2].lower() if "." in name else ""
    return suffix in _FOREIGN_SUFFIXES or _format_of(suffix) is not None


def why_not_opened(path: Path) -> str:
    """The cause and the remedy, for a file whose header Pillow does not know."""
    try:
        with path.open("rb") as file:
            start = file.read(12)
    except OSError as error:
        return str(error.strerror)
    if not start:
        return "the file is empty"
    if start[4:] in _HEIC_BRANDS:  # also under the name .jpg, which phones' exports give it
        return "Pillow cannot open HEIC images; convert to JPEG or PNG"
    if name := _format_of(path.suffix.lower()):
        return f"the file is cut short, damaged, or no kind of {name} that Pillow opens; save it again, or as .npy"
    if path.suffix.lower() in _FOREIGN_SUFFIXES:
        return f"Pillow cannot open {path.suffix[1:].upper()} images; convert to JPEG or PNG"
    return "it is not an image that Pillow can open"


def pages(path: Path, notes: Notes) -> list[int]:
    """The numbers of the pages that are pictures of their own. What is wrong with the first, reading it will say."""
    numbers: list[int] = []
    try:
        with opened(path) as image:
            if image.format in _NOT_PAGED or not getattr(image, "is_animated", False):
                return [0]
            if image.format != "TIFF":
                return list(range(getattr(image, "n_frames", 1)))
            for number in itertools.count():
                try:
                    image.seek(number)
                except EOFError:
                    break
                except SyntaxError:  # a kind of pixel that Pillow lacks, as masks have
                    if not is_preview(image):
                        raise
                numbers += [] if is_preview(image) else [number]
    except Error:
        if numbers:
            notes.once(str(path), f"{path} is damaged after page {numbers[-1] + 1}, or Pillow cannot open the rest")
    return numbers or [0]


def is_preview(image: Image.Image) -> bool:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    return bool(image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_MASK)


def upright(image: Image.Image) -> Image.Image:
    """Decoded and turned as its EXIF says. Most need no turn, and are spared a copy of up to a gigabyte."""
    image.load()
    return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)


def _format_of(suffix: str) -> str | None:
    name = Image.registered_extensions().get(suffix)
    return name if name in Image.OPEN and name not in _NOT_DECODED else None


def _formats(path: Path) -> list[str]:
    """A format without a signature, such as TGA, would claim raw data too, so it needs its suffix."""
    named = _format_of(path.suffix.lower())
    signed = [name for name, (_, accepts) in Image.OPEN.items() if accepts and name not in _NOT_DECODED]
    return [*signed, named] if named else signed


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Pillow's limit and its warnings belong to the whole process, so ours hold only meanwhile."""
    with _settings_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # of large images, and of metadata that we do not use
        before = Image.MAX_IMAGE_PIXELS
        limit = Image.MAX_IMAGE_PIXELS = before and max(before, MAX_PIXELS // 2)  # it refuses at twice this
        try:
            yield
        except (Error, MemoryError):
            raise
        except Image.DecompressionBombError as error:
            raise Error(f"{path} has more than {2 * (limit or 0):,} pixels, the limit; make it smaller") from error
        except Exception as error:  # each decoder fails in its own way
            unknown = isinstance(error, UnidentifiedImageError)
            cause = why_not_opened(path) if unknown else f"{error}; replace the file, or leave it out"
            raise Error(f"cannot read the image {path}: {cause}") from error
        finally:
            Image.MAX_IMAGE_PIXELS = before
