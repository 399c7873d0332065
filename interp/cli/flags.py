"""Rewrites the Python keywords and calls in a message as the command line spells them."""

import re

_KEYWORD = re.compile(r"`(\w+)=([^`]*)`")
_CALL = re.compile(r"`interp\.(\w+)\(([^`]*)\)`")
_FLAGS = {
    "target_class": "--class",
    "settings": "--set",
    "inputs": "--input",
    "test": "--test-data",
    **{role: f"--{role}-token" for role in ("pad", "unknown", "start", "end")},
}
_SET_BESIDE_MODULE = ("embedding", "logits", "attention", "pad_to", "pad_side", "cut_side", "lift")
_PYTHON_ONLY = ("call",)
_COMMANDS = {
    "describe": "interp inspect",
    "wrap": "--module FILE.py:CLASS",
    "Windows": "--window N",
}


def _flag(match: re.Match[str]) -> str:
    name, value = match.groups()
    if name in _PYTHON_ONLY:
        return f"{match[0]}, from Python"
    if name in _SET_BESIDE_MODULE:
        return f"--set {name}={value or '...'}"
    if name == "horizon" and value.startswith("["):
        return f"--horizon +{value.strip('[]')}"
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    value = re.sub(r"""[\[\]{}"' ]""", "", value).replace(":", "=" if name == "settings" else ":")
    if value in ("", "True"):
        return flag
    return f"{flag}{'=' if value.startswith('-') else ' '}{'all' if value == 'None' else value}"


def _command(match: re.Match[str]) -> str:
    command = _COMMANDS.get(match[1], f"interp {match[1]}")
    return f"`{command} {match[2].strip(chr(39))}".rstrip() + "`"


def with_flags(message: str) -> str:
    return _CALL.sub(_command, _KEYWORD.sub(_flag, message))


def with_marked_flags(message: str) -> str:
    """For a page, which sets what stands between backticks as code."""

    def marked(match: re.Match[str]) -> str:
        return _flag(match) if match[1] in _PYTHON_ONLY else f"`{_flag(match)}`"

    return _CALL.sub(_command, _KEYWORD.sub(marked, message))
