"""`taskgauge setup nextflow`: compiles the plugin with the user's Nextflow, and writes config."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from hashlib import blake2b
from pathlib import Path
from typing import Annotated

from app.agent.bundle import FILE_NAME
from app.cli.options import option
from app.cli.setup.install import DEFAULT_INSTALLER, Files, Installer, Site, agent_file, integration
from app.sizing.config.nextflow import quote
from app.support.errors import UserError
from app.support.version import VERSION

_CONFIG_FILE = "taskgauge.config"
_HEADER = (
    "// Written by `taskgauge setup nextflow`. "
    "It holds no token: each user's is read when a run starts."
)
_PLUGIN_ID = "nf-taskgauge"
_LONGEST_SECONDS = 600  # Nextflow's launcher may have to download Nextflow first

_MANIFEST = f"""\
Manifest-Version: 1.0
Plugin-Id: {_PLUGIN_ID}
Plugin-Version: {VERSION}
Plugin-Class: taskgauge.plugin.TaskgaugePlugin
Plugin-Provider: taskgauge
"""
_LAST_FILE = "classes/META-INF/extensions.idx"  # with it, a plugin has been written whole
_EXTENSIONS = b"taskgauge.plugin.Factory\ntaskgauge.plugin.Options\n"


class NotCompiled(Exception):
    """Its text says why, as the end of a sentence."""


def setup(
    *,
    size: Annotated[bool, option("also apply advice, in every run from then on")] = False,
    hook: Annotated[
        bool,
        option(
            "also report GPU use and bases; nodes need Python, and must see --dir and the token"
        ),
    ] = False,
    no_sizes: Annotated[
        bool, option("do not measure tasks' inputs, for storage on which that is slow")
    ] = False,
    installer: Installer = DEFAULT_INSTALLER,
) -> None:
    """Compile the plugin that records and sizes Nextflow's tasks, and write its config file."""
    site = installer.site("nextflow")
    files = agent_file() if hook else {}
    folder = plugin_folder()
    try:
        if not (site.folder / folder / _LAST_FILE).exists():
            files |= {f"{folder}/{name}": file for name, file in compile_plugin().items()}
    except NotCompiled as cause:
        if size:
            raise UserError(f"--size needs the plugin, but {cause}") from None
        text, instructions = _tower_config(site, hook), _tower_instructions(site, cause, hook)
    else:
        text = _plugin_config(site, folder, size=size, hook=hook, no_sizes=no_sizes)
        instructions = _instructions(site, size)
    installer.install(site, files | {_CONFIG_FILE: text.encode()}, instructions)


def _plugin_config(site: Site, folder: str, *, size: bool, hook: bool, no_sizes: bool) -> str:
    options = {"url": quote(site.url), "size": str(size).lower()}
    if not site.has_default_token:
        options["tokenFile"] = quote(str(site.token_file))
    if no_sizes:
        options["inputSizes"] = "false"
    if hook:
        options["hook"] = quote(_hook(site))
    settings = "\n".join(f"    {name} = {value}" for name, value in options.items())
    return f"""\
{_HEADER}
taskgauge {{
{settings}

    // This starts the plugin. A `plugins` block would replace the pipeline's own list.
    enabled = {{ ->
        try {{
            def manager = nextflow.plugin.Plugins.getManager()
            def allowed = System.getenv('NXF_PLUGINS_ALLOWED')
            if( allowed != null && !allowed.contains('{_PLUGIN_ID}') )
                throw new IllegalStateException('NXF_PLUGINS_ALLOWED does not list it')
            if( manager && !manager.getPlugin('{_PLUGIN_ID}') )
                manager.startPlugin(manager.loadPlugin(java.nio.file.Path.of({quote(str(site.folder / folder))})))
            return true
        }}
        catch( Throwable cause ) {{
            System.err.println("taskgauge: This run is not recorded, because the plugin did not start: ${{cause}}")
            return false
        }}
    }}.call()
}}
"""  # noqa: E501


def _instructions(site: Site, size: bool) -> str:
    path = site.folder / _CONFIG_FILE
    later = "" if size else "\nTo size tasks as well, run this again with --size --force."
    return f"""
{"Record and size" if size else "Record"} a run:
    nextflow run PIPELINE -c {shlex.quote(str(path))}
For every run, add this line to ~/.nextflow/config or to your site's config:
    includeConfig {quote(str(path))}{later}"""


def _tower_config(site: Site, hook: bool) -> str:
    """The token is looked for in the agent's order, so that the hook sends the same one."""
    home = "System.getenv('XDG_CONFIG_HOME') ?: System.getenv('HOME') + '/.config'"
    default = f"({home}) + '/taskgauge/token'"
    path = default if site.has_default_token else quote(str(site.token_file))
    token = f"""(System.getenv('TASKGAUGE_TOKEN') ?: [
        System.getenv('TASKGAUGE_TOKEN_FILE') ?: {path}
    ].collect {{ name -> new File(name).canRead() ? new File(name).text : '' }}.first()).trim()"""
    missing = "taskgauge: there is no token, so this run is not recorded. See: taskgauge setup"
    before_script = f"\nprocess.beforeScript = {quote(_hook(site))}\n" if hook else ""
    return f"""\
{_HEADER}
// Given with -c, it wins over the settings that `nextflow auth login` writes.
tower {{
    endpoint = {quote(site.url)}
    accessToken = {token}
    workspaceId = null
    enabled = {token} ? true : System.err.println({quote(missing)}) as boolean
    retryPolicy.maxAttempts = 10
}}

// Nextflow hands the token above to Wave. With this address it never gets there: the run stops.
wave.endpoint = {quote(f"{site.url}/wave-is-not-served-here")}
{before_script}"""


def _tower_instructions(site: Site, cause: NotCompiled, hook: bool) -> str:
    path = shlex.quote(str(site.folder / _CONFIG_FILE))
    replaced = "\nThe hook replaces a process.beforeScript of your site's: add that to its line."
    return f"""
The plugin is not installed, because {cause}
This file reports through Nextflow's Tower endpoint instead. It cannot be used with Wave, Fusion or
Seqera Platform, and a run ends if the service is away for minutes.{replaced if hook else ""}
Record a run:
    nextflow run PIPELINE -c {path}
Then size the next run by what was recorded:
    taskgauge config nextflow --pipeline NAME --pipeline-dir DIR > sizes.config
    nextflow run PIPELINE -c {path} -c sizes.config"""


def _hook(site: Site) -> str:
    agent, url = shlex.quote(str(site.folder / FILE_NAME)), shlex.quote(site.url)
    command = f"python3 -I {agent} hook $$ --url {url} </dev/null >/dev/null 2>&1"
    if not site.has_default_token:
        command = f"TASKGAUGE_TOKEN_FILE={shlex.quote(str(site.token_file))} {command}"
    return f"({command} &) || true"


def plugin_folder() -> str:
    """Named for its source, so that an upgrade changes no class under a running pipeline."""
    source = integration("nextflow")
    texts = (path.read_bytes() for path in sorted(source.rglob("*.groovy")))
    return f"{_PLUGIN_ID}-{VERSION}-{blake2b(b''.join(texts), digest_size=4).hexdigest()}"


def compile_plugin() -> Files:
    """The plugin's files, by their paths within its folder."""
    if not (nextflow := shutil.which("nextflow")):
        raise NotCompiled("no `nextflow` is on the PATH to compile it with")
    with tempfile.TemporaryDirectory(prefix="taskgauge-") as scratch:
        built = Path(scratch, "built")
        _run_compiler(nextflow, Path(scratch), built)
        files = {str(path.relative_to(built)): path.read_bytes() for path in built.rglob("*.class")}
    return files | {"classes/META-INF/MANIFEST.MF": _MANIFEST.encode(), _LAST_FILE: _EXTENSIONS}


def _run_compiler(nextflow: str, scratch: Path, built: Path) -> None:
    """With none of the user's config or Platform's variables, so that this run is sent nowhere."""
    (config := scratch / "empty.config").touch()
    script = integration("nextflow") / "compile.nf"
    environment = {name: value for name, value in os.environ.items() if "TOWER_" not in name}
    environment |= {"NXF_ANSI_LOG": "false", "NXF_DISABLE_CHECK_LATEST": "true"}
    try:
        done = subprocess.run(
            [nextflow, "-quiet", "-C", config, "run", script, "--into", built],
            cwd=scratch,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_LONGEST_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NotCompiled(f"{nextflow} did not run: {error}") from None
    if done.returncode or not (built / "classes").is_dir():
        raise NotCompiled(f"{nextflow} could not compile it:\n{done.stdout.strip()[:2000]}")
