"""The running service and its address, as a request sees them."""

from __future__ import annotations

from fastapi import Request

from app.services.service import Service


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def base_url(request: Request) -> str:
    """Where users reach this service, with no final slash."""
    return service_of(request).settings.public_url or str(request.base_url).rstrip("/")
