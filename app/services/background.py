"""Jobs that repeat for as long as the service runs."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection

from app.store.db.database import DatabaseAway, QueryTooSlow
from app.support.errors import UserError

log = logging.getLogger(__name__)


def every(
    seconds: float, job: Callable[[], Awaitable[object]], when: Callable[[], bool] = lambda: True
) -> asyncio.Task[None]:
    async def repeat() -> None:
        while True:
            pause = seconds
            try:
                if when():
                    await job()
                else:
                    pause = min(seconds, 0.5)
            except (DatabaseAway, QueryTooSlow) as error:
                log.debug("A background job must wait: %r", error)
            except UserError as error:
                log.error("%s", error)
                pause = max(seconds, 5)
            except Exception:
                log.exception("A background job failed and will be tried again")
                pause = max(seconds, 5)
            await asyncio.sleep(pause)

    return asyncio.create_task(repeat())


async def stop(jobs: Collection[asyncio.Task[None]], patience: float = 3) -> None:
    """`patience` is the seconds that a job gets to roll back before it is cancelled again.

    Once is not always enough: an error in a job's cleanup replaces the cancellation.
    """
    running = set(jobs)
    while running:
        for job in running:
            job.cancel()
        _, running = await asyncio.wait(running, timeout=patience)
    await asyncio.gather(*jobs, return_exceptions=True)  # or asyncio would log their errors again
