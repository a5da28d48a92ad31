"""Stand-ins for what the agent talks to, and a way to run the single file."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MIB = 2**20


def python(code):
    return [sys.executable, "-S", "-c", code]


def write_tool(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


class Node:
    """A compute node: a home, a working directory and the single file, with nothing installed."""

    def __init__(self, folder: Path, agent_file: Path):
        self.folder = folder
        self.agent = [sys.executable, "-S", str(agent_file)]
        self.tools = folder / "tools"
        self.outbox = folder / "state" / "outbox"
        self.env = {
            "PATH": f"{self.tools}:/usr/bin:/bin",
            "HOME": str(folder / "home"),
            "TASKGAUGE_STATE_DIR": str(folder / "state"),
        }

    def start(self, *arguments, **options):
        options = {"cwd": self.folder, "env": self.env, "text": True} | options
        return subprocess.Popen([*self.agent, "run", *map(str, arguments)], **options)

    def run(self, *arguments, **options):
        options = {"cwd": self.folder, "env": self.env, "text": True} | options
        command = [*self.agent, "run", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, timeout=120, **options)

    def measure(self, *arguments):
        self.run("--output", "records", *arguments)
        return self.records()[-1]

    def records(self):
        return [json.loads(line) for line in (self.folder / "records").read_text().splitlines()]

    def kept(self):
        return [json.loads(path.read_text()) for path in self.outbox.glob("*.json")]

    def fit_gpus(self, devices, processes):
        """A stand-in nvidia-smi. `$PID` in `processes` is the content of the file `pid`."""
        script = f"""
            [ "$2" = --format=csv,noheader,nounits ] || exit 2
            PID=$(cat {self.folder}/pid 2>/dev/null || echo 1)
            case "$1" in
            --query-compute-apps=gpu_uuid,pid,used_gpu_memory) printf '%s\\n' "{processes}" ;;
            --query-gpu=index,uuid,driver_version,memory.total,memory.used,\\
utilization.gpu,utilization.memory,mig.mode.current,name)
                printf '%s\\n' "{devices}"; echo >> {self.folder}/samples ;;
            *) exit 2 ;;
            esac"""
        write_tool(self.tools, "nvidia-smi", script)

    def gpu_job(self, samples=2):
        """A shell script that is the GPU's process until so many samples are complete."""
        return (
            f"echo $$ > {self.folder}/pid; : > {self.folder}/samples; "
            f"until [ $(wc -l < {self.folder}/samples) -gt {samples} ]; do sleep 0.1; done"
        )


class StandIn(ThreadingHTTPServer):
    """A server on the loopback address that notes requests and answers as it is told."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request: (200, [], b"{}")
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def tasks(self):
        return [json.loads(line) for seen in self.requests for line in seen.body.splitlines()]


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        if (answer := self.server.answer(self)) is None:
            return
        status, headers, body = answer
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def log_message(self, *arguments):
        pass
