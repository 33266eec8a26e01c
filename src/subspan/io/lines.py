"""Whole lines of text, as soon as they arrive."""

import codecs
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from subspan.io.text import decode_text

_MOST_BYTES = 2**20
_LONGEST_LINE = 2**26
_OTHER_FORMATS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x93NUMPY", b"%%MatrixMarket"


def arrivals(file: Any) -> Iterator[bytes]:
    """Runs of whole lines from a binary file or pipe. It waits only while no line is complete.

    Gzip is unpacked, UTF-16 becomes UTF-8, and a last line gets the line end that it may lack.
    """
    rest = b""
    try:
        for piece in _as_text(iter(partial(file.read1, _MOST_BYTES), b"")):
            rest += piece
            # A last "\r" may be half of "\r\n", unless the lines so far end in "\r" alone.
            end = 1 + (rest.rfind(b"\n") if b"\n" in rest else rest.rfind(b"\r", 0, -1))
            if end:
                yield rest[:end]
            elif len(rest) > _LONGEST_LINE:
                raise ValueError(f"A line is longer than {_LONGEST_LINE:,} bytes.")
            rest = rest[end:]
    except zlib.error as error:
        raise ValueError(f"The file is cut off or damaged: {error}.") from None
    if rest:
        yield rest if rest.endswith(b"\r") else rest + b"\n"


def as_utf8(text: bytes) -> tuple[bytes, str]:
    """Some lines in UTF-8, and their encoding. A few lines are too little to doubt valid UTF-8."""
    try:
        text.decode()
    except UnicodeDecodeError:
        return decode_text(text)
    has_mark = text.startswith(codecs.BOM_UTF8)
    return text.removeprefix(codecs.BOM_UTF8), "utf_8_sig" if has_mark else "utf_8"


def _as_text(pieces: Iterator[bytes]) -> Iterator[bytes]:
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    if first.startswith(b"\x1f\x8b"):
        return _as_text(filter(None, _unpacked(pieces)))
    if first.startswith(_OTHER_FORMATS):
        raise ValueError("A stream is delimited text, such as CSV. Save this file as that first.")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return (text.encode() for text in codecs.iterdecode(pieces, "utf_16"))
    return pieces


def _unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Unlike ``gzip.open``, this never waits for more than has arrived."""
    member = zlib.decompressobj(wbits=31)
    for piece in pieces:
        while piece:
            member = zlib.decompressobj(wbits=31) if member.eof else member
            yield member.decompress(piece, _MOST_BYTES)
            piece = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise zlib.error("it ends too early")
