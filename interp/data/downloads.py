"""Checked downloads, kept in the user's cache folder."""

import sys
from pathlib import Path
from typing import NamedTuple

from interp.errors import blaming


class Download(NamedTuple):
    url: str
    sha256: str


ACLIMDB = Download(
    "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
    "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
)
GLOVE = Download(
    "https://nlp.stanford.edu/data/glove.6B.zip",
    "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
)


def fetch(download: Download) -> Path:
    """Pooch moves the file into the cache only after its checksum matched."""
    import pooch

    with blaming(f"Could not download {download.url}", "Fetch it yourself and give its path."):
        path = pooch.retrieve(
            download.url,
            f"sha256:{download.sha256}",
            fname=download.url.rpartition("/")[2],
            path=pooch.os_cache("attn-interp"),
            progressbar=sys.stderr.isatty(),
        )
    return Path(path)
