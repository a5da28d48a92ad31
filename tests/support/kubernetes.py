"""A real Kubernetes API server on loopback, and a stand-in for the kubelet."""

import base64
import json
import os
import re
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

import yaml

from tests.harness import free_port, wait_until
from tests.support.launching import Launched, path_with_taskgauge
from tests.support.parts import certificate, running

# The operators are not installed. These let the server check all but their objects' `spec`.
CUSTOM_KINDS = {
    "ServiceMonitor": "monitoring.coreos.com",
    "PrometheusRule": "monitoring.coreos.com",
    "Cluster": "postgresql.cnpg.io",
}


def _definition(kind, group):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@contextmanager
def api_server(tool, directory):
    """Gives a function that runs kubectl or helm in a namespace with the restricted profile."""
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex(16)
    url = f"https://127.0.0.1:{port}"
    key = certificate(directory, "accounts").with_suffix(".key")
    (directory / "tokens").write_text(f"{token},admin,1,system:masters\n")
    authority = str(directory / "apiserver.crt")
    config = {
        "current-context": "test",
        "clusters": [
            {"name": "test", "cluster": {"server": url, "certificate-authority": authority}}
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [
            {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "test"}}
        ],
    }
    (directory / "config").write_text(json.dumps(config))
    env = {"PATH": os.defpath, "HOME": str(directory), "KUBECONFIG": str(directory / "config")}

    def run(program, *arguments, objects=(), check=True):
        result = subprocess.run(
            [tool(program), *map(str, arguments)],
            input=yaml.safe_dump_all(objects),
            env=env,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result

    etcd = f"""
        --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
        --initial-cluster=default={peers}
    """
    server = f"""
        --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --secure-port={port} --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens
        --authorization-mode=RBAC --service-account-issuer={url}
        --service-account-key-file={key.name} --service-account-signing-key-file={key.name}
        --service-cluster-ip-range=10.96.0.0/24
    """
    with ExitStack() as stack:
        for name, options in (("etcd", etcd), ("kube-apiserver", server)):
            log = directory / f"{name}.log"
            stack.enter_context(running([tool(name), *options.split()], log, cwd=directory))
        ready = ("kubectl", "get", "--raw=/readyz")
        wait_until(lambda: run(*ready, check=False).returncode == 0, 180, "kube-apiserver")
        profile = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        run("kubectl", "create", "namespace", "test")
        run("kubectl", "label", "namespace", "test", *profile)
        run("kubectl", "create", "serviceaccount", "default")
        run(
            "kubectl",
            "create",
            "-f-",
            objects=[_definition(*each) for each in CUSTOM_KINDS.items()],
        )
        names = [f"crd/{kind.lower()}s.{group}" for kind, group in CUSTOM_KINDS.items()]
        wait_until(
            lambda: (
                run(
                    "kubectl", "wait", "--for=condition=Established", *names, check=False
                ).returncode
                == 0
            )
        )
        yield run


class Pod:
    """A pod's one container as local processes, with the rendered arguments and environment.

    Only what a container would keep to itself differs: mount points lie under `root`, and the
    service listens on a free port on loopback.
    """

    def __init__(self, workload, objects, root):
        spec = workload["spec"]["template"]["spec"]
        [self.container] = spec["containers"]
        self._root = root
        self._secrets = {o["metadata"]["name"]: o["data"] for o in objects if o["kind"] == "Secret"}
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        mounts = {mount["mountPath"]: mount["name"] for mount in self.container["volumeMounts"]}
        self._mounted = re.compile(f"^(?:{'|'.join(mounts)})(?=/|$)")
        for path, name in mounts.items():
            directory = root / path.lstrip("/")
            directory.mkdir(parents=True, exist_ok=True)
            for source in volumes.get(name, {}).get("projected", {}).get("sources", ()):
                for item in source["secret"]["items"]:
                    content = self._secrets[source["secret"]["name"]][item["key"]]
                    (directory / item["path"]).write_bytes(base64.b64decode(content))
        self.env = {each["name"]: self._moved(each["value"]) for each in self.container["env"]}
        self.env["PATH"] = path_with_taskgauge()
        self.command = list(map(self._moved, self.container["command"] + self.container["args"]))

    def server(self):
        server = Launched(self.env["TASKGAUGE_DATA_DIR"], cwd="/")
        [port] = self.container["ports"]
        local = {"0.0.0.0": "127.0.0.1", str(port["containerPort"]): server.port}
        assert local.keys() <= set(self.command)
        server.command = [local.get(word, word) for word in self.command]
        server.options["env"] = self.env
        return server

    def run(self, *command):
        """As `kubectl exec` would. With no command, the container's own."""
        return subprocess.run(command or self.command, env=self.env, capture_output=True, text=True)

    def _moved(self, text):
        return self._mounted.sub(lambda match: f"{self._root}{match[0]}", text)
