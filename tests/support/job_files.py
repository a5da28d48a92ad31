"""Writers of synthetic files in the formats of LSF, PBS, Grid Engine, GNU time and others.

Each writes one job. `peak` is in KiB, and whatever must never be stored holds the word SECRET.
Every scheduler's job is the same one: ada's `align`, which ran on two cores of node1 from
10:01:00 to 10:11:00 UTC on Monday, 2 March 2026.
"""

import json
import textwrap

SUBMIT, START, END = 1772445600, 1772445660, 1772446260
DASHES = "-" * 60


def lsf_report(job=7, peak=2048, name="align", ending="Successfully completed."):
    return f"""
{DASHES}
Sender: LSF System <lsfadmin@node1>
Subject: Job {job}: <{name}> in cluster <farm> Done

Job <{name}> was submitted from host <head> by user <ada> at Mon Mar  2 10:00:00 2026
Job was executed on host(s) <2*node1>, in queue <long>, as user <ada> in cluster <farm>.
</home/ada> was used as the home directory.
Started at Mon Mar  2 10:01:00 2026
Results reported on Mon Mar  2 10:11:00 2026

Your job looked like:

{DASHES}
# LSBATCH: User input
#BSUB -W 1:30
#BSUB -P genomics
run --key SECRET
Successfully completed.
{DASHES}

{ending}

Resource usage summary:

    CPU time :                                   900.00 sec.
    Max Memory :                                 {peak} KB
    Total Requested Memory :                     4096.00 MB
    Run time :                                   600 sec.

The output (if any) is above this job summary.
"""


def bacct(job=7, peak=2048, name="align", ending="<done>.", year="", memory="4000.00"):
    named = f"Job Name <{name}>, " if name else ""
    status = "DONE" if "done" in ending else "EXIT"
    lines = [
        f"Job <{job}>, {named}User <ada>, Project <genomics>, Status <{status}>, Queue <long>, "
        "Command <KEY=SECRET /opt/bin/run --key SECRET, User <eve>, more>",
        f"Mon Mar  2 10:00:00{year}: Submitted from host <head>, CWD <$HOME>;",
        f"Mon Mar  2 10:01:00{year}: Dispatched 2 Task(s) on Host(s) <node1> <node1>, Allocated 2 "
        f"Slot(s) on Host(s) <node1> <node1>, Effective RES_REQ <rusage[mem={memory}] >;",
        f"Mon Mar  2 10:11:00{year}: Completed {ending}",
    ]
    wrapped = ""
    for line in lines:
        rest = (" " * 21 + line[start : start + 58] for start in range(79, len(line), 58))
        wrapped += "\n".join([line[:79], *rest]) + "\n"
    return f"""{DASHES}

{wrapped}
Accounting information about this job:
     CPU_T     WAIT     TURNAROUND   STATUS     HOG_FACTOR    MEM    SWAP
    900.00       60            660     {status.lower()}         1.3636    {peak}K    144M
"""


def lsb_acct(job=7, peak=2048, status=64, wait=0, reason=0, index=0, start=START, version="10.1"):
    line = (
        f'"JOB_FINISH" "{version}" {END} {job} 501 0 2 {SUBMIT} 0 0 {start} "ada" "long" "" "" "" '
        f'"head" "work" "" "" "" "1.7" 1 "node9" 2 "node1" "node1" {status} 60.0 "align" '
        f'"echo ""a b"" SECRET" 800.0 100.0 {"0 " * 17}"" "genomics" {wait} 2 "" "" {index} {peak} '
        f'0 "" "" "" "" 0 "" {reason} "" -1 "" "" "" "" -1 "" "" 0 "" 0 "" "" '
    )
    later = '1 1058 "1" 1 "node1" 2 0 800 100 0 5400 0 0 "select[a] rusage[mem=4G/job]" "" -1'
    return line + (later if version == "10.1" else "0") + "\n"


def pbs_log(job=7, peak=2048, exit=0, kind="E", asked="ncpus=2", used="00:10:00"):
    return (
        f"03/02/2026 10:11:00;{kind};{job}.pbs.example.org;user=ada group=staff "
        f'account="genomics" jobname=align queue=long ctime={SUBMIT} start={START} '
        f"exec_host=node1/0*2 Resource_List.mem=4gb Resource_List.{asked} "
        f"Resource_List.walltime=01:30:00 end={END} Exit_status={exit} resources_used.cput=900 "
        f"resources_used.mem={peak}kb resources_used.walltime={used}\n"
    )


def qstat(job=7, peak=2048, state="F", ending="Exit_status = 0"):
    return f"""Job Id: {job}.pbs
    Job_Name = ali
\tgn
    Job_Owner = ada@head.example.org
    resources_used.cput = 00:15:00
    resources_used.mem = {peak}kb
    resources_used.walltime = 00:10:00
    job_state = {state}
    queue = long
    Account_Name = genomics
    ctime = Mon Mar  2 10:00:00 2026
    exec_host = node1/0*2
    Resource_List.mem = 4gb
    Resource_List.ncpus = 2
    Resource_List.walltime = 01:30:00
    stime = Mon Mar  2 10:01:00 2026
    Variable_List = KEY=SECRET,
\tqueue = SECRET
    {ending}
    project = _pbs_project_default

"""


def sge_accounting(job=7, peak=2048, failed=0, exit=0, used=600, vmem=0, task="NONE", univa=False):
    times = ":".join(f"{time}{'000' * univa}" for time in (SUBMIT, START, END))
    line = (
        f"long:node1:staff:ada:align:{job}:sge:0:{times}:{failed}:{exit}:{used}:800.0:100.0:"
        f"{peak}.000000:{'0:' * 14}genomics:default:smp:2:0:900.0:7.3:0.1:"
        f"-l h_rt=01:30:00,m_mem_free=2G -pe smp 2:0.000000:{task}:{vmem}.000000:0:0"
    )
    return line + (f":NONE:NONE:{peak * 1024}:0:head:/home:qsub -v SECRET:600.0:9" * univa) + "\n"


def sge_json(job=7, peak=2048):
    record = {"job_number": job, "task_number": 0, "owner": "ada", "account": "genomics"}
    record |= {"submission_time": SUBMIT * 10**6, "start_time": START * 10**6}
    record |= {"end_time": END * 10**6, "qname": "long", "hostname": "node1", "slots": 2}
    record |= {"job_name": "align", "failed": 0, "exit_status": 0, "pe_taskid": "NONE"}
    record["submit_cmd_line"] = "qsub -v KEY=SECRET -l h_rt=5400,h_rss=2G run.sh"
    usage = {"rusage": {"ru_wallclock": 600, "ru_maxrss": 1}, "eusage": {"cpu": 900.0}}
    usage["eusage"]["maxrss"] = peak * 1024.0
    return json.dumps(record | {"usage": usage}) + "\n"


def qacct(job=7, peak=2048, date="Mon Mar  2 {} 2026", **changes):
    fields = {"qname": "long", "hostname": "node1.example.org", "group": "staff", "owner": "ada"}
    fields |= {"project": "genomics", "jobname": "align", "jobnumber": job, "taskid": "undefined"}
    times = {"qsub_time": "10:00:00", "start_time": "10:01:00", "end_time": "10:11:00"}
    fields |= {name: date.format(time) for name, time in times.items()}
    fields |= {"slots": 2, "failed": 0, "exit_status": 0, "ru_wallclock": "600s"}
    fields |= {"ru_utime": "800.000s", "ru_maxrss": peak, "cpu": "900.000s", "maxvmem": "1.000GB"}
    fields |= {"submit_cmd": "qsub SECRET", "category": "-l h_rt=5400,mem_free=2G"} | changes
    return "=" * 62 + "\n" + "".join(f"{name:<12} {value:<20}\n" for name, value in fields.items())


def time_verbose(job=7, peak=2048, command="/opt/bin/align --key SECRET", before=""):
    report = f"""\
        Command being timed: "{command}"
        User time (seconds): 800.00
        System time (seconds): 100.00
        Elapsed (wall clock) time (h:mm:ss or m:ss): 10:00.00
        Maximum resident set size (kbytes): {peak}
        Minor (reclaiming a frame) page faults: {job}
        Exit status: 0
    """
    return before + textwrap.indent(textwrap.dedent(report), "\t")


def time_default(job=7, peak=2048, before=""):
    return (
        f"{before}800.00user 100.00system 1:10:{job % 60:02}elapsed 150%CPU (0avgtext+0avgdata "
        f"{peak}maxresident)k\n0inputs+0outputs (0major+9minor)pagefaults 0swaps\n"
    )


def fixed_width(*rows, columns="JobID JobName Partition MaxRSS State", header=True):
    """As sacct lays rows out: the first cell to the left, the others to the right, cut with +."""

    def line(cells):
        widths = [12, *[10] * (len(cells) - 1)]
        cut = [c if len(c) <= w else c[: w - 1] + "+" for c, w in zip(cells, widths, strict=True)]
        return " ".join([cut[0].ljust(12), *(cell.rjust(10) for cell in cut[1:])]) + " \n"

    names = columns.split()
    heading = line(names) + line(["-" * 12, *["-" * 10] * (len(names) - 1)])
    return heading * header + "".join(line(row.split("|")) for row in rows)


def nextflow_report(*tasks, padding=0, command="nextflow run demo --key SECRET"):
    """`tasks` are changes to a trace record. With none, the report is that of too large a run."""
    record = {"hash": "ab/000001", "name": "ALIGN (a)", "process": "ALIGN", "status": "COMPLETED"}
    record |= {"exit": "0", "realtime": "600123", "peak_rss": "2097153", "memory": "4294967296"}
    record |= {"cpus": "2", "time": "-", "script": "echo 'SECRET' \\", "env": "KEY=SECRET"}
    data = json.dumps([record | task for task in tasks] or None).replace("'", "\\'")
    return f"""<!DOCTYPE html>
<title>[happy_turing] Nextflow Workflow Report</title><style>{"a{} " * padding}</style>
Workflow execution completed successfully!
<pre class="nfcommand"><code>{command}</code></pre>
<dt>Workflow session</dt>
<dd class="col-sm-9"><code>e0ee7056</code></dd>
<script>window.data_byprocess = {{}}; if (window.data.trace) {{}}</script>
<script>window.data = {{ "trace":{data}, "summary":[{{"process": "ALIGN"}}] }};</script>
"""
