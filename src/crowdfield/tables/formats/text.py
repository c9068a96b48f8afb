"""Bytes as text, whatever saved them."""

import json
import re

from crowdfield.errors import InputError
from crowdfield.tables.formats.archives import File
from crowdfield.tables.messages import flag, quote

SAMPLE = 2**16
FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)  # as copied from a chat or a README


def decode(file: File, encoding: str | None) -> tuple[str, list[str]]:
    """The text with plain line ends, and a note if its encoding was a guess."""
    notes = []
    remedy = f"Save it as UTF-8, or name its encoding, as in {flag('encoding', 'cp1252')}."
    try:
        try:
            # `json.detect_encoding` tells UTF-8, UTF-16 and UTF-32 apart, in other text too.
            text = file.data.decode(encoding or json.detect_encoding(file.data))
        except UnicodeError:
            if encoding:
                raise
            text = file.data.decode(encoding := _legacy(file.data))
            notes.append(
                f"{file.name} is not UTF-8, and was read as {encoding}. If wrong: {remedy}"
            )
    except LookupError:
        raise InputError(f"{quote(encoding)} is not an encoding. {remedy}") from None
    except UnicodeError:
        raise InputError(f"{file.name} is not text in {encoding}. {remedy}") from None
    # Loggers that lose power leave zeros, and DOS ends a file with Ctrl-Z.
    text = text.lstrip("\ufeff").rstrip("\0\x1a")
    if "\0" in text[:SAMPLE].partition("\n")[0]:
        raise InputError(f"{file.name} is not text, nor a known format. Save the readings as CSV.")
    if "\r" in text:
        text = re.sub(r"\r+\n|\r", "\n", text)
    fenced = FENCED.fullmatch(text)
    return fenced[1] if fenced else text, notes


def _legacy(data: bytes) -> str:
    """Guess the encoding of text that is not Unicode.

    Western text has lone accented letters, too few for a detector, and is taken for cp1252 or
    Latin-1. Other scripts have runs of non-ASCII bytes, and go to the detector.
    """
    sample = b"\n".join([line for line in data.splitlines() if not line.isascii()][:1000])
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(map(len, runs)) > 1.5 * len(runs):
        import charset_normalizer

        if best := charset_normalizer.from_bytes(sample).best():
            return best.encoding
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", data) else "cp1252"
