"""Handing out the agent, so that compute nodes need no install."""

from __future__ import annotations

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from app.agent.bundle import FILE_NAME, bundle
from app.support.version import VERSION

router = APIRouter(tags=["Agent"])


@router.get(f"/{FILE_NAME}", response_class=PlainTextResponse)
def download_agent() -> str:
    """The agent as one file for Python 3.9 or newer. It holds no setting, and needs no token."""
    return bundle(VERSION)
