"""A user's file as bytes and as text, within limits."""

import bz2
import gzip
import logging
import lzma
import unicodedata
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from kgrl.errors import UserError

MAX_BYTES, MAX_LINE, MAX_EXPANSION = 2**32, 2**20, 300
_SMALL = 2**26  # bytes, to which any file may expand
_GUESSED = "utf-8", "windows-1252"

log = logging.getLogger(__name__)


def _only_member(path: Path) -> IO[bytes]:
    with ZipFile(path) as archive:  # an open member keeps the file open
        members = [each for each in archive.infolist() if not (each.is_dir() or each.filename.startswith("__MACOSX"))]
        if len(members) != 1:
            raise UserError(f"{path} holds {len(members)} files. Unpack it, and pass the file or the folder.")
        return archive.open(members[0])


_UNPACK: dict[str, Callable[[Path], IO[bytes] | BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def unpacked(path: Path) -> Path:
    """The name of a file without its compression, in lower case."""
    name = Path(path.name.lower())
    return Path(name.stem) if name.suffix in _UNPACK else name


def refuse_if_huge(path: Path, size: int) -> None:
    """`size` is of the contents, once they are unpacked."""
    if size > MAX_BYTES:
        raise UserError(f"{path} holds over {MAX_BYTES >> 30} GB, which is the limit.")
    if path.is_file() and size > max(_SMALL, MAX_EXPANSION * path.stat().st_size):
        raise UserError(f"{path} unpacks to over {MAX_EXPANSION} times its size. If it is sound, save it unpacked.")


def read_bytes(path: Path, long_lines: bool = False) -> bytearray:
    content = bytearray()
    try:
        refuse_if_huge(path, path.stat().st_size)
        with _UNPACK.get(path.suffix.lower(), lambda plain: plain.open("rb"))(path) as file:
            while chunk := file.read(MAX_LINE):
                if not long_lines and len(chunk) == MAX_LINE and b"\n" not in chunk and b"\r" not in chunk:
                    raise UserError(f"{path} has a line of over {MAX_LINE >> 20} MB, which is the limit.")
                content += chunk
                refuse_if_huge(path, len(content))
    except (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, RuntimeError) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    return content


def read_text(path: Path, encoding: str = "auto", long_lines: bool = False) -> str:
    """`auto` is what a byte-order mark says, or UTF-8, or else Windows-1252."""
    content = read_bytes(path, long_lines)
    try:
        text = _decode(path, bytes(content)) if encoding == "auto" else content.decode(encoding)
    except LookupError:
        raise UserError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        named = "text in a usual encoding" if encoding == "auto" else f"{encoding} text"
        raise UserError(f"{path} is not {named}. Save it as UTF-8, or name its encoding with --encoding.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode(path: Path, content: bytes) -> str | None:
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=_GUESSED)
    if found.original_encoding == _GUESSED[1]:
        log.warning("%s is not UTF-8, and is read as Windows-1252. If names look wrong, pass --encoding.", path)
    return found.unicode_markup if (found.original_encoding or "utf").startswith(("utf", _GUESSED[1])) else None


def canonical(text: str) -> str:
    """One spelling for text that looks the same: composed accents, and ordinary spaces."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def tidy(typed: str) -> str:
    """Bytes that were not text arrive from a terminal as surrogates, which no tokeniser takes."""
    return canonical(typed.encode(errors="replace").decode())


def error_at(path: Path, line: int, problem: str) -> UserError:
    return UserError(f"{path}, line {line}: {problem}")
