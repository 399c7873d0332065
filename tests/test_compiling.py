"""Compiled code is never stale, and needs no cache."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

CALLER = """
import os
from interp.compiling import compiled
from callee import offset
SCALE = int(os.environ["SCALE"])

@compiled(variant=SCALE)
def value():
    return SCALE * offset()

print(value(), len(value.stats.cache_hits))
"""
CALLEE = "from interp.compiling import compiled\n@compiled()\ndef offset():\n    return {}\n"


@pytest.fixture
def result(tmp_path):
    """The value, and whether it came from the cache."""
    (tmp_path / "caller.py").write_text(CALLER)

    def run(offset, scale, **variables):
        (tmp_path / "callee.py").write_text(CALLEE.format(offset))
        variables |= {"SCALE": str(scale), "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, tmp_path / "caller.py"]
        output = subprocess.check_output(command, env=os.environ | variables, text=True)
        return tuple(map(int, output.split()))

    return run


def test_another_file_or_setting_gives_new_code(result):
    assert [result(2, 1), result(2, 1), result(3, 1), result(3, 5)] == [
        (2, 0),
        (2, 1),
        (3, 0),
        (15, 0),
    ]


def test_no_folder_can_be_written(result, tmp_path):
    """Files stand where the folders would go, which stops root too."""
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert result(2, 1, **homes) == result(2, 1, **homes) == (2, 0)
