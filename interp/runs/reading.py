"""Reads the JSON files of a run folder, of any released format."""

import json
from pathlib import Path
from typing import Any, cast

from interp.errors import InterpError, blaming
from interp.measures.tables import REMEDY
from interp.runs import migrations
from interp.runs.summary import Summary

FORMAT_VERSION = 3
MANIFEST, SUMMARY = "run.json", "summary.json"


def read_versioned(path: Path) -> dict[str, Any]:
    with blaming(f"{path} is damaged", REMEDY):
        content = json.loads(path.read_text(encoding="utf-8"))
        if content["format_version"] > FORMAT_VERSION:
            raise InterpError(
                f"{path.parent} has format version {content['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade attn-interp."
            )
    return content


def read_summary(folder: Path) -> Summary:
    if (folder / SUMMARY).is_file():
        content = read_versioned(folder / SUMMARY)
        with blaming(f"{folder / SUMMARY} is damaged", REMEDY):
            content = migrations.migrated(content)
            if missing := Summary.__required_keys__ - content.keys():
                raise KeyError(min(missing))
        return cast(Summary, content)
    if (folder / MANIFEST).is_file():
        raise InterpError(f"The run in {folder} is unfinished. Repeat its command first.")
    raise InterpError(f"{folder} is not a run folder. Make one with `interp.analyze()`.")
