"""The step tables, and what decides which recipes and settings a config holds."""

import re
from functools import partial

import pytest
import yaml

from app.cli.config import READS_MEMORY
from tests.harness import ROOT, Client
from tests.support import advice
from tests.support.advice import GIB, MIB, define, memory

# Config for Nextflow covers only what is known to be safe.
growing, steady = (partial(tasks, sizing="memory") for tasks in (advice.growing, advice.steady))


def config(api, language="nextflow", **parameters):
    reply = api.get(f"/api/v1/config/{language}", params=parameters)
    assert reply.status_code == 200, reply.text
    return reply.text


def sized(text):
    return re.findall(r"withName: '\^(.*)\$' \{", text)


def prose(text):
    return " ".join(re.sub(r"^\s*(//|#)", "", text, flags=re.MULTILINE).split())


def test_a_row_is_enough_for_every_input_that_it_holds(api):
    api.post_tasks(*growing("align", runtime_seconds=600))
    define(api, "small", memory_bytes=4 * GIB)
    define(api, "large")
    *rows, beyond = api.rows("/api/v1/size-steps")
    assert beyond["input_max"] is None and beyond["memory_bytes"] >= rows[-1]["memory_bytes"]
    for field in ("input_max", "memory_bytes"):
        assert [row[field] for row in rows] == sorted(row[field] for row in rows)
    for row in rows:
        assert row["memory_bytes"] >= memory(api, "align", input_bytes=row["input_max"])
        assert row["memory_bytes"] > GIB + 4 * row["input_max"]
        assert row["queue"] == ("small" if row["memory_bytes"] <= 4 * GIB else "large")
        assert row["runtime_seconds"] >= 35 * 60
    assert (rows[0]["queue"], rows[-1]["queue"]) == ("small", "large")


@pytest.mark.parametrize("sizes", [{}, {"input_bytes": 1000, "input_basis": "read"}])
def test_without_declared_sizes_a_recipe_gets_one_number_and_the_config_says_so(api, sizes):
    api.post_tasks(*steady("align", 10, GIB, **sizes))
    (row,) = api.rows("/api/v1/size-steps")
    assert (row["input_max"], row["memory_bytes"]) == (None, memory(api, "align"))
    for language in ("nextflow", "snakemake"):
        assert "one number serves every input" in prose(config(api, language))


def test_figures_for_sbatch_count_on_no_retry_however_the_recipe_is_named(api):
    api.post_tasks(*steady("align", 30, GIB, requested_memory_bytes=64 * GIB))
    posted = api.post("/api/v1/size-steps?language=sbatch", json=[{"recipe": "align"}]).json()
    assert posted["rows"] == api.rows("/api/v1/size-steps", language="sbatch", recipe="align")
    assert posted["rows"][0]["evidence"]["decided_by"] == "no_retry"


def test_a_given_size_gets_one_number_for_that_size(api):
    api.post_tasks(*growing("align"))
    (row,) = api.rows("/api/v1/size-steps", input_bytes=GIB)
    assert row["memory_bytes"] == memory(api, "align", input_bytes=GIB)
    assert "for an input of 1 GiB" in config(api, input_bytes=GIB)
    assert sized(config(api, input_bytes="5000GB")) == []


def test_a_token_bound_to_a_user_lists_no_recipe_of_another(api):
    api.post_tasks(*steady("mine", 5, GIB, user="ann"), *steady("theirs", 5, GIB, user="bob"))
    api.post_tasks(*steady("RNA:ALIGN", 5, GIB, user="bob", pipeline="rna"))
    token = api.post("/api/v1/tokens", json={"scope": "job", "user": "ann"}).json()["token"]
    with Client(api.url, token) as ann:
        assert sized(config(ann)) == ["mine"]
        unnamed = ann.get("/api/v1/config/nextflow", params={"pipeline": "rna"})
        assert unnamed.status_code == 404 and "--pipeline-dir" in unnamed.text
        assert sized(config(ann, pipeline="rna", recipe="RNA:ALIGN")) == ["RNA:ALIGN"]
        assert "theirs" not in ann.get("/api/v1/config/nextflow", params={"recipe": "thiers"}).text


def test_each_runner_has_a_floor_and_an_overhead(api):
    api.post_tasks(*steady("tiny", 10, 10 * MIB), *steady("large", 10, 8 * GIB))

    def amounts(**parameters):
        return [row["memory_bytes"] for row in api.rows("/api/v1/size-steps", **parameters)]

    large, tiny = amounts()
    assert amounts(language="nextflow") == [large + 64 * MIB, GIB]
    assert amounts(language="snakemake") == [large + 384 * MIB, 512 * MIB]
    assert amounts(language="nextflow", min_memory_bytes=0)[1] == tiny + 64 * MIB
    assert amounts(min_memory_bytes="30GB") == [30 * GIB] * 2
    assert amounts(attempt=3) == [4 * large, 4 * tiny]


def test_only_memory_is_written_unless_more_is_asked_for(api):
    usage = {"runtime_seconds": 600, "cpu_cores": 4, "requested_gpus": 1}
    api.post_tasks(*steady("align", 10, GIB, **usage))
    define(api, "cpu")
    define(api, "gpu", gpu_memory_bytes="16GB", scheduler_name="a100")

    def directives(**parameters):
        return re.findall(r"^ {8}(\w+) = ", config(api, **parameters), re.MULTILINE)

    assert directives() == ["memory"] and "add queue to --set" in config(api)
    assert directives(set="time") == ["time"]
    everything = ["memory,time", "cpus", "gpus, queue"]
    assert directives(set=everything) == ["memory", "time", "cpus", "accelerator", "queue"]
    assert "'cpu'" not in config(api, set="queue") and "'a100'" in config(api, set="queue")
    assert list(
        yaml.safe_load(config(api, "snakemake", recipe="align"))["set-resources"]["align"]
    ) == ["mem_mb"]
    profile = yaml.safe_load(config(api, "snakemake", recipe="align", set=everything))
    assert list(profile["set-resources"]["align"]) == [
        "mem_mb",
        "runtime",
        "gpu",
        "slurm_partition",
    ]
    assert profile["set-threads"] == {"align": 4}


def test_a_pipelines_own_request_stands_where_history_is_short(api):
    api.post_tasks(
        *steady("RNA:ALIGN", 10, GIB, pipeline="rna", run="r"), *steady("OTHER", 10, GIB)
    )
    for recipe in ("RNA:RARE", "RNA:AGAIN:ALIGN"):
        api.post_tasks(*steady(recipe, 1, GIB, pipeline="rna", run="r"))
    text = api.cli("config", "nextflow", "--pipeline", "rna").stdout
    assert sized(text) == ["RNA:ALIGN"]
    assert "RNA:RARE: left as it is, because it has too little history" in text
    assert "from 10 past tasks of 1 recipe in the pipeline rna" in text
    assert yaml.safe_load(config(api, "snakemake", recipe="RNA:RARE")) == {}
    assert api.get("/api/v1/config/nextflow", params={"pipeline": "none"}).status_code == 404


@pytest.mark.parametrize("pattern", ["A:HISAT2_BUILD", "HISAT2_BUILD", "*_BUILD", "^.*:HISAT.*$|X"])
def test_skip_leaves_a_recipe_out(api, pattern):
    api.post_tasks(*steady("A:HISAT2_BUILD", 5, GIB), *steady("A:SORT", 5, GIB))
    assert sized(config(api, skip=pattern)) == ["A:SORT"]
    assert "skip=BUILD matches no recipe" in config(api, skip=[pattern, "BUILD"])


def test_a_block_that_would_reach_a_skipped_process_is_left_out(api):
    api.post_tasks(*steady("SORT", 5, GIB), *steady("A:SORT", 5, GIB))
    assert "also applies this block to aliases" in prose(config(api))
    text = config(api, skip="A:*")
    assert sized(text) == [] and "would also reach A:SORT" in text


@pytest.mark.parametrize("route", ["config/nextflow", "config/sbatch", "size-steps"])
def test_an_unknown_recipe_is_an_error_with_suggestions(api, route):
    api.post_tasks(*steady("RNA:ALIGN", 5, GIB), {"recipe": "unmeasured"})
    reply = api.get(f"/api/v1/{route}", params={"recipe": ["RNA:ALIGN", "aling"]})
    assert reply.status_code == 404 and "Did you mean `RNA:ALIGN`?" in reply.json()["message"]
    assert api.get(f"/api/v1/{route}", params={"recipe": "unmeasured"}).status_code == 200


@pytest.mark.parametrize(
    ("name", "value"), [("set", "disk"), ("min_memory_bytes", "lots"), ("attempt", 0)]
)
def test_a_bad_parameter_is_named(api, name, value):
    reply = api.get("/api/v1/config/nextflow", params={name: value})
    assert reply.status_code == 422 and reply.json()["message"].startswith(name)


def test_a_queue_has_its_schedulers_name(api):
    api.cli("queue", "set", "small", "--memory", "24GB", "--scheduler-name", "short,debug")
    assert api.rows("/api/v1/queues")[0]["scheduler_name"] == "short,debug"
    assert "scheduler_name" in api.cli("queue", "set", "x", "--scheduler-name", "a'; b").stderr


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_processes_that_read_their_memory_are_left_alone_unless_named(api, tmp_path):
    write(
        tmp_path,
        {
            "main.nf": "include { JAVA as JAVA_2; TOP as COPY } from './m/a'\n",
            "m/a.nf": 'process JAVA {\n script: "java -Xmx${task.memory.giga}g"\n}\n'
            "process PLAIN {\n memory { 2.GB * task.attempt }\n script: 'true'\n}\n"
            "process TEMPLATE {\n script: template 'sort.sh'\n}\n"
            "process ARGS {\n script: 'true'\n}\nprocess TOP {\n script: 'true'\n}\n"
            "process LABELLED {\n label 'heap'\n script: 'true'\n}\n",
            "m/templates/sort.sh": "sort -S ${task.memory.mega}M",
            "conf/modules.config": "process {\n"
            " withName: '.*:ARG.*' { ext.args = { task.memory } }\n"
            " withLabel: heap { ext.args = { task.memory } }\n withName: PLAIN { cpus = 2 }\n}",
            "work/ab/old.nf": 'process PLAIN {\n script: "${task.memory}"\n}',
        },
    )
    for name in ("A:JAVA", "A:JAVA_2", "A:PLAIN", "A:TEMPLATE", "A:ARGS", "A:LABELLED", "TOP"):
        api.post_tasks(*advice.steady(name, 5, GIB))
    assert sized(config(api)) == [] and "nobody has checked" in prose(config(api))
    text = api.cli("config", "nextflow", "--pipeline-dir", tmp_path).stdout
    assert sized(text) == ["A:PLAIN"] and "WARNING" not in text
    assert "A:JAVA: left as it is, because its command reads its memory request" in text
    named = api.cli("config", "nextflow", "--pipeline-dir", tmp_path, "--recipe", "A:JAVA")
    assert sized(named.stdout) == ["A:JAVA"]
    assert (
        "No Nextflow process"
        in api.cli("config", "nextflow", "--pipeline-dir", tmp_path / "conf").stderr
    )


def test_rules_that_read_their_memory_are_left_alone(api, tmp_path):
    write(
        tmp_path,
        {
            "workflow/Snakefile": "rule java:\n    shell: 'java -Xmx{resources.mem_mb}m'\n"
            "rule plain:\n    resources: mem_mb=100\n    shell: 'ls resources/{resources.x}'\n"
            "use rule java as again with:\n    output: 'x'\n",
            "workflow/rules/more.smk": "rule scripted:\n    script: '../scripts/a.py'\n"
            "rule wrapped:\n    wrapper: 'v5/bio/picard/sortsam'\n"
            "rule helped:\n    params: lambda wildcards, resources: heap(resources)\n"
            "rule told:\n    shell: 'sort -S $SLURM_MEM_PER_NODE'\n",
            "workflow/scripts/a.py": "heap = snakemake.resources['mem_mb']",
        },
    )
    for name in ("java", "plain", "again", "scripted", "wrapped", "helped", "told"):
        api.post_tasks(*steady(name, 5, GIB))
    text = api.cli("config", "snakemake", "--pipeline-dir", tmp_path).stdout
    assert list(yaml.safe_load(text)["set-resources"]) == ["plain"]
    plugin = ROOT / "integrations/snakemake/snakemake_logger_plugin_taskgauge/sizing.py"
    assert f'r"""{READS_MEMORY.pattern}"""' in plugin.read_text()


@pytest.mark.parametrize("text", ["[1, 2]", "a: [", "set-resources: [x]", "__use_yte__: true"])
def test_a_profile_that_cannot_be_kept_is_an_error(api, tmp_path, text):
    api.post_tasks(*steady("align", 5, GIB))
    write(tmp_path, {"config.yaml": text})
    done = api.cli("config", "snakemake", "--keep-profile", tmp_path)
    assert (done.returncode, done.stdout) == (1, "") and "Cannot keep the profile" in done.stderr
