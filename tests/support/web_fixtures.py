"""Fixtures for tests of the pages."""

from __future__ import annotations

import httpx
import pytest

from app.demo.samples import load_samples


@pytest.fixture(scope="module")
def demo(server):
    """An admin of a workspace that holds the demo's data and two queues."""
    with server.client() as client:
        load_samples(client)
        for name, gib in (("small", 4), ("large", 24)):
            limits = {"memory_bytes": gib * 2**30}
            client.put(f"/api/v1/queues/{name}", json=limits).raise_for_status()
        yield client


@pytest.fixture
def stranger(server):
    """A client with no token, which keeps cookies as a browser does."""
    with httpx.Client(base_url=server.url, timeout=120) as client:
        yield client
