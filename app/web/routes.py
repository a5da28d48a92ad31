"""Adds the built-in pages to the application."""

from __future__ import annotations

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.types import Receive, Scope, Send

from app.web import assets, overview, recipe, reports, runs, session, tasks
from app.web.rendering import PageRoute, error_page, own_path, page

_router = APIRouter(route_class=PageRoute)


@_router.get("/docs")
async def api_docs(request: Request) -> Response:
    return await page(request, "docs.html")


def install_pages(app: FastAPI) -> None:
    for module in (overview, recipe, runs, tasks, reports, session, assets):
        app.include_router(module.router, include_in_schema=False)
    app.include_router(_router, include_in_schema=False)
    not_found = app.router.default

    async def no_such_page(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        browsing = "text/html" in request.headers.get("accept", "") and request.method == "GET"
        respond = not_found
        if browsing and not own_path(request).startswith("/api/"):
            respond = await error_page(request, 404, "There is no page at this address.")
        await respond(scope, receive, send)

    app.router.default = no_such_page
