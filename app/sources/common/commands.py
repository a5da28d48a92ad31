"""Naming work by its command line, of which nothing else is kept, since it may hold secrets."""

from __future__ import annotations

import re

_PROGRAM = re.compile(r"(?:[^\s=:@#]*/)?(\w[\w.+-]{0,99})")
_SCRIPT = re.compile(r"(?:[^\s=:@#]*/)?(\w[\w.+-]{0,99}\.(?:py|[Rr]|sh|pl|rb|jl|js|jar))")
_INTERPRETER = re.compile(r"python[\d.]*|Rscript|(?:ba|z|da)?sh|perl|ruby|julia|node|java")
# A value in quotes or with an escape may go on past the next space, so the search stops there.
_SETTING = re.compile(r"\w+=[^\s\"'\\`(]*")
_WRAPPERS = ("env", "nice", "nohup", "time", "exec")


def program_of(command: str) -> str | None:
    """The file name of the program, or of the script that an interpreter runs."""
    words = iter(command.partition(";")[0].split()[:50])
    for word in words:
        program = _PROGRAM.fullmatch(word)
        if _SETTING.fullmatch(word) or (program and program[1] in _WRAPPERS):
            continue
        if program and _INTERPRETER.fullmatch(program[1]):
            script = _SCRIPT.fullmatch(next((w for w in words if not w.startswith("-")), ""))
            return (script or program)[1]
        return program[1] if program else None
    return None
