"""Joins the agent's modules into the one file that compute nodes get. Not itself a part of it."""

from __future__ import annotations

import ast
from functools import cache
from importlib.resources import files

FILE_NAME = "taskgauge_agent.py"

_PACKAGE = "app.agent"
_HEAD = '''\
#!/usr/bin/env python3
"""taskgauge agent {version}: measures jobs. It needs Python 3.9 or newer, and nothing else.

    python3 taskgauge_agent.py run --recipe='-a velvet' --input reads.fq.gz -- COMMAND...
    python3 taskgauge_agent.py recommend --recipe='-a velvet' --input reads.fq.gz

    from taskgauge_agent import measure, report
    report(measure(["velvetg", "out"], recipe="-a velvet", inputs=["reads.fq.gz"]).task)

Assembled from the modules of app/agent/ in taskgauge (Apache-2.0). Make changes there.
"""

from __future__ import annotations

__all__ = ["measure", "report"]
'''
_TAIL = """\
if __name__ == "__main__":
    raise SystemExit(main())
"""


@cache
def bundle(version: str) -> str:
    parts: dict[str, str] = {}
    _add("main", parts)
    return "\n\n".join((_HEAD.format(version=version), *parts.values(), _TAIL))


def _add(module: str, parts: dict[str, str]) -> None:
    """Add a module after those that it imports, and without the lines that import them."""
    source = files(_PACKAGE).joinpath(f"{module}.py").read_text(encoding="utf-8")
    dropped: set[int] = set()
    for node in ast.parse(source).body:
        if not isinstance(node, ast.ImportFrom):
            continue
        package, _, name = (node.module or "").rpartition(".")
        if package == _PACKAGE and name not in parts:
            _add(name, parts)
        if package == _PACKAGE or name == "__future__":
            dropped.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    kept = (line for number, line in enumerate(source.split("\n"), 1) if number not in dropped)
    parts[module] = f"# {f' {module}.py ':-^98}\n" + "\n".join(kept).replace("\n\n\n\n", "\n\n\n")
