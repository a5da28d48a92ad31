"""A Snakemake logger plugin that reports each job to taskgauge, and can size it.

Snakemake calls `emit` on a thread of its own. Measuring and sending happen on two more, so that
neither a slow scheduler nor a slow service holds up the workflow.
"""

import logging
import os
import sys
from dataclasses import dataclass, field
from typing import Any, Optional

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.settings import LogHandlerSettingsBase

from .installed import SETTINGS
from .jobs import Jobs, pipeline_name
from .sender import Sender, Service, find_token
from .sizing import Sizer


def _setting(text: str) -> Any:
    return field(default=None, metadata={"help": text})


@dataclass
class LogHandlerSettings(LogHandlerSettingsBase):
    """Snakemake builds its options from these annotations, and knows only `Optional`."""

    url: Optional[str] = _setting("The taskgauge service (default: TASKGAUGE_URL)")  # noqa: UP045
    token_file: Optional[str] = _setting("Default: ~/.config/taskgauge/token")  # noqa: UP045
    pipeline: Optional[str] = _setting("Default: the name of the workflow's directory")  # noqa: UP045
    size: Optional[str] = _setting("Whether to lower memory by input size: yes or no")  # noqa: UP045


class LogHandler(LogHandlerBase):
    writes_to_stream = False
    writes_to_file = False
    has_filter = True  # the default one would drop the jobs under --quiet
    has_formatter = True
    needs_rulegraph = False

    def __post_init__(self) -> None:
        self._jobs: Jobs | None = None
        self._failed = False
        given = {name: getattr(self.settings, name) for name in SETTINGS}
        self._settings = SETTINGS | {name: value for name, value in given.items() if value}
        url = given["url"] or os.environ.get("TASKGAUGE_URL") or SETTINGS["url"] or ""
        self._service = Service(url, find_token(self._settings["token_file"]))
        self._sizer = Sizer(self._service)
        if self._settings["size"] == "yes" and not self.common_settings.dryrun:
            self._sizer.wrap_jobs()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._jobs:
                self._jobs.handle(record)
            elif getattr(record, "event", None) == "workflow_started":
                self._start(record)
        except Exception as error:  # an exception would end Snakemake's logging thread
            if not self._failed:
                print(f"taskgauge: a job was not recorded: {error!r}", file=sys.stderr)
            self._failed = True

    def close(self) -> None:
        jobs, self._jobs = self._jobs, None
        if jobs:
            jobs.close()
            self._sizer.close()
        super().close()

    def _start(self, record: logging.LogRecord) -> None:
        if self.common_settings.dryrun:
            return
        pipeline = self._settings["pipeline"] or pipeline_name(vars(record).get("snakefile_main"))
        self._jobs = Jobs(record, pipeline, Sender(self._service), self._sizer)
        if self._settings["size"] == "yes":
            self._sizer.follow(pipeline)
