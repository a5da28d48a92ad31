"""What every runner's setup shares: its options, its tokens, and the writing of its files."""

from __future__ import annotations

import getpass
import re
import shlex
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from cyclopts import Parameter

from app.agent.bundle import FILE_NAME, bundle
from app.cli.client import DEFAULT_SERVICE, Connection, Refused
from app.cli.options import option
from app.support.errors import UserError
from app.support.paths import config_dir, write_private
from app.support.version import VERSION

# Nothing in such an address has a meaning to a shell, Groovy, YAML, Lua or cron.
_PLAIN_URL = re.compile(r"https?://[\w.:/~\[\]-]+", re.ASCII)

Files = dict[str, bytes]  # by their paths within the folder


class Site(NamedTuple):
    runner: str
    url: str  # as the compute nodes reach the service
    folder: Path  # absolute; where the files go
    token_file: Path  # absolute; read when a job runs, so that no generated file holds the token

    @property
    def import_token_file(self) -> Path:
        """Cron's own token, for the scheduler's accounting."""
        return self.token_file.with_name(f"import-{self.token_file.name}")

    @property
    def has_default_token(self) -> bool:
        """Then the files need not name it, and serve other users too, each with their own."""
        return self.token_file == (config_dir() / "token").resolve()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Installer:
    dir: Annotated[Path | None, option("where to write the files (default: taskgauge-RUNNER)")] = (
        None
    )
    public_url: Annotated[
        str | None, option("the service as the runner reaches it (default: as this command does)")
    ] = None
    token_file: Annotated[
        Path | None, option("where the runner reads its token (default: under ~/.config/taskgauge)")
    ] = None
    force: Annotated[bool, option("replace files that differ")] = False
    service: Connection = DEFAULT_SERVICE

    def site(self, runner: str) -> Site:
        url = (self.public_url or self.service.target().url).rstrip("/")
        if not _PLAIN_URL.fullmatch(url):
            raise UserError(
                "The URL must be like https://HOST:PORT/PATH, with no password or query."
            )
        folder = self.dir or Path(f"taskgauge-{runner}")
        token_file = self.token_file or config_dir() / "token"
        return Site(runner, url, folder.resolve(), token_file.resolve())

    def install(
        self, site: Site, files: Files, instructions: str, *, imports_history: bool = False
    ) -> None:
        """With `imports_history`, cron gets a token too."""
        contents = {site.folder / name: content for name, content in files.items()}
        try:
            for path, content in contents.items():
                if not self.force and path.exists() and path.read_bytes() != content:
                    raise UserError(f"{path} exists and differs. Give --force to replace it.")
            print(_provide_job_token(self.service, site))
            if imports_history:
                print(_provide_import_token(self.service, site))
            for path, content in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                if content.startswith(b"#!") and path.name != FILE_NAME:
                    path.chmod(0o755)
            for name in dict.fromkeys(Path(name).parts[0] for name in files):
                print(f"Wrote {site.folder / name}")
        except OSError as error:
            raise UserError(f"Cannot write {error.filename}: {error.strerror}.") from None
        if re.match(r"https?://(127\.|localhost\b|\[::1])", site.url):
            remedy = "For others, run this again with --public-url."
            print(f"Only this machine reaches {site.url}. {remedy}")
        print(f"\n{instructions.strip()}")


DEFAULT_INSTALLER = Installer()


def integration(runner: str) -> Path:
    """A plugin's source. A wheel carries it inside the package; a checkout has it beside it."""
    package = Path(__file__).parents[2]
    packaged = package / "integrations" / runner
    return packaged if packaged.is_dir() else package.parent / "integrations" / runner


def agent_file() -> Files:
    return {FILE_NAME: bundle(VERSION).encode()}


def _provide_job_token(service: Connection, site: Site) -> str:
    """A group may share this one. An admin's own is never stored. Returns what to tell."""
    path = site.token_file
    if _holds_token(path, closed_to=stat.S_IRWXO):
        return f"Kept the token in {path}"
    if not (own := service.target().token):
        raise UserError("Set TASKGAUGE_TOKEN to a token that an admin has given you.")
    new = _create(service, "job", f"{site.runner} for {getpass.getuser()}")
    if not new:
        service.call("POST", "tasks", json=[])  # fails if the token may not report
    _save(path, new or own)
    return f"Wrote {'a new job token' if new else 'your token'} to {path}, which only you can read"


def _provide_import_token(service: Connection, site: Site) -> str:
    """What this token sends settles every user's bill, so no job may be able to read it."""
    path = site.import_token_file
    if _holds_token(path, closed_to=stat.S_IRWXG | stat.S_IRWXO):
        return f"Kept cron's token in {path}"
    if service.target().token and (new := _create(service, "write", f"{site.runner} accounting")):
        _save(path, new)
        return f"Wrote a new write token for cron to {path}, which only you can read"
    return (
        "Only an admin can make cron's token, and without it imports do not count as the "
        "scheduler's record.\nRun this again with an admin token, or save a write token that is "
        f"bound to no user in {path}"
    )


def _holds_token(path: Path, closed_to: int) -> bool:
    if not (path.exists() and path.stat().st_size):
        return False
    if path.stat().st_mode & closed_to:
        raise UserError(f"Other users can read {path}. Run: chmod 600 {shlex.quote(str(path))}")
    return True


def _create(service: Connection, scope: str, name: str) -> str | None:
    """None if the caller is not an admin."""
    try:
        reply = service.call("POST", "tokens", json={"scope": scope, "name": name})
    except Refused as refusal:
        if refusal.status == 403:
            return None
        raise
    return str(reply.json()["token"])


def _save(path: Path, token: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(path, f"{token}\n".encode())
