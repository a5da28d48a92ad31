"""`taskgauge setup nextflow`"""

from __future__ import annotations

import shlex
from typing import Annotated

from app.agent.bundle import FILE_NAME
from app.cli.options import option
from app.cli.setup.install import DEFAULT_INSTALLER, File, Installer, Site, agent_file
from app.sizing.config.nextflow import MEASURE_INPUTS, closure, quote

CONFIG_FILE = "taskgauge.config"

# The tag is the one field that Nextflow sends and no executor acts on.
_TAG_SIZE = """\
try {
    def tag = "${task.tag ?: task.index}"
    if( bytes > 0 && !tag.contains('bytes=') ) {
        task.put('ownTag', task.getRawValue('tag'))
        task.put('tag', { -> "${task.ownTag ?: task.index} bytes=${bytes}".toString() })
    }
}
catch( Throwable _unknown ) {
}"""


def setup(
    *,
    hook: Annotated[
        bool,
        option(
            "also report GPU use and bases; nodes need Python, and must see --dir and the token"
        ),
    ] = False,
    no_sizes: Annotated[
        bool,
        option("do not add input sizes to tags, for a pipeline whose results depend on task.tag"),
    ] = False,
    installer: Installer = DEFAULT_INSTALLER,
) -> None:
    """Write a config file with which Nextflow reports its tasks and the sizes of their inputs."""
    site = installer.site("nextflow")
    per_task = [] if no_sizes else [MEASURE_INPUTS, _TAG_SIZE]
    per_task += [_hook(site)] if hook else []
    text = _endpoint(site) + (_for_each_task(per_task) if per_task else "")
    path = shlex.quote(str(site.folder / CONFIG_FILE))
    instructions = f"""
Record a run:
    nextflow run PIPELINE -c {path}
Then size the next run by what was recorded:
    taskgauge config nextflow --pipeline NAME --pipeline-dir DIR > sizes.config
    nextflow run PIPELINE -c {path} -c sizes.config
If you use Wave, Fusion or Seqera Platform, do not use this file: see docs/guides/seqera.md."""
    files = {CONFIG_FILE: File(text)} | (agent_file() if hook else {})
    installer.install(site, files, instructions)


def _endpoint(site: Site) -> str:
    """The token is looked for in the agent's order, so that the hook sends the same one."""
    home = "System.getenv('XDG_CONFIG_HOME') ?: System.getenv('HOME') + '/.config'"
    default = f"({home}) + '/taskgauge/token'"
    path = default if site.has_default_token else quote(str(site.token_file))
    token = f"""(System.getenv('TASKGAUGE_TOKEN') ?: [
        System.getenv('TASKGAUGE_TOKEN_FILE') ?: {path}
    ].collect {{ name -> new File(name).canRead() ? new File(name).text : '' }}.first()).trim()"""
    missing = "taskgauge: there is no token, so this run is not recorded. See: taskgauge setup"
    return f"""\
// Written by `taskgauge setup nextflow`. It holds no token: each user's is read when a run starts.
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
"""


def _for_each_task(parts: list[str]) -> str:
    return f"""
// Nextflow evaluates `storeDir` for each task before it names the task, and null stores nothing.
// Setting `tag` or `beforeScript` here would replace the site's, or be replaced by the pipeline's.
{closure("process.storeDir", *parts, "return null")}
"""


def _hook(site: Site) -> str:
    agent, url = shlex.quote(str(site.folder / FILE_NAME)), shlex.quote(site.url)
    command = f"python3 -I {agent} hook $$ --url {url} </dev/null >/dev/null 2>&1"
    if not site.has_default_token:
        command = f"TASKGAUGE_TOKEN_FILE={shlex.quote(str(site.token_file))} {command}"
    line = quote(f"({command} &) || true")
    return f"""\
if( !task.containsKey('ownBeforeScript') ) {{
    task.put('ownBeforeScript', task.getRawValue('beforeScript'))
    task.put('beforeScript', {{ -> {line} + '\\n' + (task.ownBeforeScript ?: '') }})
}}"""
