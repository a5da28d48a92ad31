"""The parameters of the savings report, which its route and its page share."""

from __future__ import annotations

from datetime import datetime

from pydantic import Field

from app.http.errors import invalid
from app.http.query import TaskQuery, parsed
from app.model.task import MAX_TEXT
from app.model.units import parse_moment
from app.services.savings import TwoRuns

_RUN = Field(None, max_length=MAX_TEXT, description="A run's id or name, instead of `since`")


class SavingsQuery(TaskQuery):
    since: str | None = Field(
        None,
        description="When the requests changed: an ISO time, or a span before now",
        examples=["30d"],
    )
    before_run: str | None = _RUN
    after_run: str | None = _RUN
    limit: int = Field(100, ge=1, le=10_000)

    def change(self) -> datetime | TwoRuns:
        since = parsed("since", self.since, parse_moment)
        if since and not (self.before_run or self.after_run):
            return since
        if self.before_run and self.after_run and not since:
            return TwoRuns(self.before_run, self.after_run)
        raise invalid([{"field": "", "cause": "Give either since, or before_run and after_run"}])
