"""Keys of runs and tasks. Each can be worked out with no database, so any replica agrees."""

from __future__ import annotations

import base64
from hashlib import blake2b


def digest(*parts: str, size: int = 8) -> str:
    text = "\x00".join(parts).encode(errors="surrogatepass")
    return blake2b(text, digest_size=size).hexdigest()


def nextflow_run_id(workspace: str, session_id: str, run_name: str) -> str:
    """16 URL-safe characters, the most that Nextflow's client allows."""
    raw = bytes.fromhex(digest(workspace, session_id, run_name, size=10))
    return base64.b32encode(raw).decode().lower()


def nextflow_task_id(short_hash: str, name: str) -> str:
    """The hash (`ab/cdef12`) alone collides at scale. Tower clients cut names at 255."""
    return f"nextflow:{short_hash}:{digest(name[:255])}"
