"""What runs on compute nodes: the standard library only, on Python 3.9 or newer.

`app.agent.bundle` joins these modules into the one file that the service hands out, so their
top-level names must all differ, and they import each other only as `from app.agent.x import y`.
"""

from app.agent.delivery import report
from app.agent.monitor import measure

__all__ = ["measure", "report"]
