"""`taskgauge setup RUNNER`"""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from app.agent.bundle import bundle
from app.cli.client import add_connection_options
from app.cli.setup import htcondor, nextflow, slurm, snakemake
from app.cli.setup.files import AGENT_FILE, File, Setup, Site, config_home
from app.cli.setup.tokens import provide_import_token, provide_job_token
from app.cli.target import find_target
from app.support.errors import UserError
from app.support.version import VERSION

# Each module has `configure(parser)` and `setup(site, args)`.
_RUNNERS = {"nextflow": nextflow, "snakemake": snakemake, "slurm": slurm, "htcondor": htcondor}
# Nothing in such an address has a meaning to a shell, Groovy, YAML, Lua or cron.
_PLAIN_URL = re.compile(r"https?://[\w.:/~\[\]-]+", re.ASCII)


def configure(parser: argparse.ArgumentParser) -> None:
    runners = parser.add_subparsers(dest="runner", required=True)
    for name, module in _RUNNERS.items():
        runner = runners.add_parser(name, help=module.__doc__, description=module.__doc__)
        runner.add_argument(
            "--dir",
            type=Path,
            default=Path(f"taskgauge-{name}"),
            help="where to write the files (default: %(default)s)",
        )
        runner.add_argument(
            "--public-url",
            metavar="URL",
            help="the service as the runner reaches it (default: as this command does)",
        )
        runner.add_argument(
            "--token-file",
            type=Path,
            metavar="PATH",
            help="where the runner reads its token (default: under ~/.config/taskgauge)",
        )
        runner.add_argument("--force", action="store_true", help="replace files that differ")
        module.configure(runner)
        add_connection_options(runner)


def run(args: argparse.Namespace) -> int:
    module = _RUNNERS[args.runner]
    url = (args.public_url or find_target(args).url).rstrip("/")
    if not _PLAIN_URL.fullmatch(url):
        raise UserError("The URL must be like https://HOST:PORT/PATH, with no password or query.")
    token_file = args.token_file or config_home() / "token"
    site = Site(url, args.dir.resolve(), token_file.resolve())
    setup: Setup = module.setup(site, args)
    files = setup.files | ({AGENT_FILE: File(bundle(VERSION))} if setup.needs_agent else {})
    try:
        if not args.force:
            _refuse_to_replace(site.folder, files)
        print(provide_job_token(args, site.token_file))
        if setup.imports_history:
            print(provide_import_token(args, site.import_token_file))
        for name, file in files.items():
            path = site.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(file.text, encoding="utf-8")
            if file.executable:
                path.chmod(0o755)
            print(f"Wrote {path}")
    except OSError as error:
        raise UserError(f"Cannot write {error.filename}: {error.strerror}.") from None
    if re.match(r"https?://(127\.|localhost\b|\[::1])", url):
        print(f"Only this machine reaches {url}. For others, run this again with --public-url.")
    print(f"\n{setup.instructions.strip()}")
    return 0


def _refuse_to_replace(folder: Path, files: dict[str, File]) -> None:
    for name, file in files.items():
        if (path := folder / name).exists() and path.read_bytes() != file.text.encode():
            raise UserError(f"{path} exists and differs. Give --force to replace it.")
