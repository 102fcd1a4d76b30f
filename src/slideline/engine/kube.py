"""Kubernetes: applying manifests, finding nodes with GPUs, and explaining pods that do not run."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from slideline.engine.report import Step
from slideline.engine.site import Images
from slideline.engine.specs import Spec, Toleration
from slideline.errors import SlidelineError, require_extra

TOKEN_SECRET = "slideline-token"
ADDRESS_MAP = "slideline-cluster"
_IMAGE_PREFIX = "slideline/"
_TIMEOUT_SECONDS = 30
_REMEDIES = {
    "Unschedulable": "Unless a pool is scaling up, add a node, or lower the request in the overlay.",
    "ErrImagePull": "Push the image, and let the cluster read the registry.",
    "CreateContainerConfigError": "Create what it names.",
    "OOMKilled": "Give it more memory in the overlay.",
}
_REMEDIES["ImagePullBackOff"] = _REMEDIES["ErrImagePull"]

type Manifest = dict[str, Any]


def kubeconfig() -> str | None:
    """The files that kubectl would read, if there are any."""
    paths = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    return paths if any(Path(path).is_file() for path in paths.split(os.pathsep)) else None


def render(overlay: Path, images: Images, project: str) -> list[Manifest]:
    """An overlay's manifests, with this build's images and this study's project."""
    if not shutil.which("kubectl"):
        raise SlidelineError("kubectl is not installed. Install it: it renders the overlay.")
    done = subprocess.run(["kubectl", "kustomize", overlay.resolve()], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SlidelineError(f"{overlay}: {' '.join(done.stderr.split())}. Correct the overlay.")
    manifests: list[Manifest] = list(yaml.safe_load_all(done.stdout))
    for manifest in manifests:
        pod = manifest.get("spec", {}).get("template", {}).get("spec", {})
        for container in pod.get("initContainers", []) + pod.get("containers", []):
            if container["image"].startswith(_IMAGE_PREFIX):
                container["image"] = images.reference(container["image"].removeprefix(_IMAGE_PREFIX))
        if (manifest["kind"], manifest["metadata"]["name"]) == ("ConfigMap", ADDRESS_MAP):
            manifest["data"]["PROJECT"] = project
    return manifests


class Kubernetes:
    """The cluster of kubectl's current context."""

    def __init__(self) -> None:
        require_extra("cluster", "kubernetes")
        from kubernetes import client, config

        if not (paths := kubeconfig()):
            raise SlidelineError("There is no kubeconfig. Sign in to the cluster as you would for kubectl.")
        settings = client.Configuration()
        try:
            config.load_kube_config(paths, client_configuration=settings, persist_config=False)
        except (config.ConfigException, yaml.YAMLError) as error:
            raise SlidelineError(f"{paths}: {' '.join(str(error).split())} Check it with kubectl.") from error
        settings.retries = 1
        self._client = client.ApiClient(settings)
        self._core = client.CoreV1Api(self._client)

    @contextmanager
    def _faults(self, what: str) -> Iterator[None]:
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        host = self._client.configuration.host
        try:
            yield
        except ApiException as error:
            body = yaml.safe_load(error.body or "null")
            cause = " ".join(str(body.get("message") if isinstance(body, dict) else error.reason).split())
            raise SlidelineError(f"{host}: Kubernetes refused {what}: {cause}") from error
        except HTTPError as error:
            raise SlidelineError(f"{host}: there is no connection to Kubernetes. Check it with kubectl.") from error

    def apply(self, manifests: Sequence[Manifest], dry_run: bool) -> list[Step]:
        """Apply on the server, under strict validation, and give each new namespace its token."""
        from kubernetes.dynamic import DynamicClient

        namespaces = [manifest["metadata"]["name"] for manifest in manifests if manifest["kind"] == "Namespace"]
        with tempfile.TemporaryDirectory() as folder, self._faults("to list its kinds"):
            client = DynamicClient(self._client, cache_file=str(Path(folder, "kinds.json")))
            steps = [self._apply(client, manifest, dry_run) for manifest in manifests]
            return steps + [self._apply(client, _token(name), dry_run, keep=True) for name in namespaces]

    def _apply(self, client: Any, manifest: Manifest, dry_run: bool, keep: bool = False) -> Step:
        from kubernetes.dynamic.exceptions import NotFoundError, ResourceNotFoundError

        kind, name, namespace = manifest["kind"], manifest["metadata"]["name"], manifest["metadata"].get("namespace")
        place = {"name": name, "namespace": namespace, "_request_timeout": _TIMEOUT_SECONDS}
        options = {
            "field_manager": "slideline",
            "force_conflicts": True,
            "query_params": [("fieldValidation", "Strict")],
        }
        with self._faults(f"{kind} {name}"):
            try:
                resource = client.resources.get(api_version=manifest["apiVersion"], kind=kind)
                before = _content(resource.get(**place))
            except ResourceNotFoundError as error:
                raise SlidelineError(f"{kind} {name}: the cluster has no such kind. Correct the overlay.") from error
            except NotFoundError:
                before = None
            if before and keep:
                return Step(kind, name, "unchanged")
            try:
                after = resource.server_side_apply(manifest, dry_run="All" if dry_run else None, **place, **options)
            except NotFoundError:
                if not dry_run:  # a dry run has not made the namespace
                    raise
                return Step(kind, name, "create")
        return Step(kind, name, "create" if not before else "unchanged" if before == _content(after) else "update")

    def gpu_warnings(self, specs: Sequence[Spec]) -> list[str]:
        with self._faults("to list nodes"):
            nodes: list[Any] = self._core.list_node(_request_timeout=_TIMEOUT_SECONDS).items
        return [
            f"{spec.name} asks for {gpu.number} of {gpu.type}, and no node that it may use has that many. Unless a GPU "
            "pool scales up from zero, its jobs will wait: add a GPU node, or use an overlay without GPUs."
            for spec in specs
            if (gpu := spec.resource_limits.gpu)
            and not any(
                _admits(node, spec) and int((node.status.allocatable or {}).get(gpu.type, 0)) >= gpu.number
                for node in nodes
            )
        ]

    def troubled_pods(self, project: str) -> list[str]:
        """A line for each pod of a project's pipelines, or of the servers, that is pending or crashing."""
        pods: list[Any] = []
        with self._faults("to list pods"):
            for labels in f"pipelineProject={project}", "app.kubernetes.io/part-of=slideline":
                found = self._core.list_pod_for_all_namespaces(label_selector=labels, _request_timeout=_TIMEOUT_SECONDS)
                pods += found.items
        return [f"pod {pod.metadata.name} {trouble}" for pod in pods if (trouble := _trouble(pod))]


def _token(namespace: str) -> Manifest:
    metadata = {"name": TOKEN_SECRET, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "stringData": {"token": secrets.token_urlsafe()},
    }


def _content(found: Any) -> Manifest:
    """An object less what the server's own bookkeeping changes."""
    manifest = found.to_dict()
    own = {key: manifest["metadata"].get(key) for key in ("labels", "annotations")}
    return {**manifest, "metadata": own, "status": None}


def _admits(node: Any, spec: Spec) -> bool:
    selector = spec.scheduling_spec.node_selector if spec.scheduling_spec else {}
    taints = [taint for taint in node.spec.taints or [] if taint.effect != "PreferNoSchedule"]
    tolerated = all(any(_tolerates(toleration, taint) for toleration in spec.tolerations) for taint in taints)
    return tolerated and not node.spec.unschedulable and selector.items() <= (node.metadata.labels or {}).items()


def _tolerates(toleration: Toleration, taint: Any) -> bool:
    return (
        toleration.key in ("", taint.key)
        and toleration.effect.title().replace("_", "") in ("AllEffects", taint.effect)
        and (toleration.operator == "EXISTS" or toleration.value == (taint.value or ""))
    )


def _trouble(pod: Any) -> str | None:
    def said(state: str, reason: str, message: str | None, remedy: str = "") -> str:
        cause = f"{reason}: {message.strip().rstrip('.')}" if message else reason
        return f"is {state} ({cause}). {_REMEDIES.get(reason, remedy)}".rstrip()

    for condition in pod.status.conditions or []:
        if condition.type == "PodScheduled" and condition.status == "False":
            return said("pending", condition.reason, condition.message)
    for container in (pod.status.init_container_statuses or []) + (pod.status.container_statuses or []):
        waiting, last = container.state.waiting, container.last_state and container.last_state.terminated
        if waiting and last:
            logs = f"kubectl logs -n {pod.metadata.namespace} {pod.metadata.name} -c {container.name} --previous"
            ending = f"exit code {last.exit_code}, {container.restart_count} restarts"
            return said("crashing", last.reason, ending, f"`{logs}` has its last words.")
        if waiting and waiting.reason not in ("ContainerCreating", "PodInitializing"):
            return said("pending", waiting.reason, waiting.message)
    return said("stopped", pod.status.reason or "Failed", pod.status.message) if pod.status.phase == "Failed" else None
