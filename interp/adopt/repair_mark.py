"""A note in a file of bare weights that they were repaired, so that a report can disclose it.

It stands where the file's usual readers pass over it.
"""

import io
import zipfile
from pathlib import Path

import safetensors

from interp.models.checkpoint import is_safetensors

METADATA = {"repaired-by": "attn-interp"}
_ZIP_COMMENT = b"repaired by attn-interp"


def with_mark(content: bytes) -> bytes:
    """The files of torch and `.keras` files are zip archives. Any other stays as it is."""
    buffer = io.BytesIO(content)
    if zipfile.is_zipfile(buffer):
        with zipfile.ZipFile(buffer, "a") as archive:
            archive.comment = _ZIP_COMMENT
    return buffer.getvalue()


def has_mark(path: Path) -> bool:
    """Of a file whose weights have been read."""
    if is_safetensors(path):
        with safetensors.safe_open(path, "pt") as file:
            return METADATA.items() <= (file.metadata() or {}).items()
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.comment == _ZIP_COMMENT
