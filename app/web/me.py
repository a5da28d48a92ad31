"""The page of a person who signed in through the provider: their tokens, and their views."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from app.http.errors import ApiError
from app.http.request import base_url, service_of
from app.web.rendering import PageRoute, link, page, redirect
from app.web.session import VIEW_COOKIE, PageReader, cookie_options, refuse_other_sites

router = APIRouter(route_class=PageRoute)


async def _person(request: Request, _: PageReader) -> str:
    """Not for a token's session, or a token that expires could make one that does not."""
    if request.method == "POST":
        refuse_other_sites(request)
    user: str | None = request.state.viewer.person
    if not user:
        raise ApiError(403, "This page is for those who sign in with their site's account.")
    return user


Person = Annotated[str, Depends(_person)]


@router.get("/me")
async def own_page(request: Request, person: Person) -> Response:
    return await _render(request, person)


@router.post("/me/tokens")
async def make_token(request: Request, person: Person) -> Response:
    secret = await service_of(request).sessions.create_own_token(person)
    return await _render(request, person, secret)


@router.post("/me/tokens/{id}/revoke")
async def revoke_token(request: Request, person: Person, id: str) -> Response:
    await service_of(request).sessions.revoke_own_token(person, id)
    return redirect(link(request, "/me"))


@router.post("/me/views/{id}")
async def choose_view(request: Request, person: Person, id: str) -> Response:
    if id not in request.state.viewer.views:
        raise ApiError(404, "You have no such view.")
    response = redirect(link(request, "/"))
    response.set_cookie(VIEW_COOKIE, id, **cookie_options(request))
    return response


async def _render(request: Request, person: str, secret: str | None = None) -> Response:
    tokens = await service_of(request).sessions.list_own_tokens(person)
    return await page(request, "me.html", tokens=tokens, secret=secret, base_url=base_url(request))
