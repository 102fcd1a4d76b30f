"""Pachyderm pipeline specs as typed models, and the graph that they describe."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from slideline.errors import SlidelineError

Duration = Annotated[str, Field(pattern=r"^\d+(\.\d+)?s$")]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel, defer_build=True)


class Trigger(_Model):
    branch: str = ""
    all: bool = False
    rate_limit_spec: str = ""
    size: str = ""
    commits: int = 0
    cron_spec: str = ""


class PfsInput(_Model):
    repo: str
    glob: str
    name: str = ""
    project: str = ""
    repo_type: str = ""
    branch: str = ""
    commit: str = ""
    join_on: str = ""
    outer_join: bool = False
    group_by: str = ""
    lazy: bool = False
    empty_files: bool = False
    s3: bool = False
    trigger: Trigger | None = None
    propagation_spec: dict[Literal["never"], bool] | None = None
    reference: bool = False

    @property
    def folder(self) -> str:
        """The folder under /pfs in which a datum finds this input."""
        return self.name or self.repo


class CronInput(_Model):
    name: str
    spec: str
    project: str = ""
    repo: str = ""
    overwrite: bool = False
    start: str = ""


class Input(_Model):
    pfs: PfsInput | None = None
    cron: CronInput | None = None
    cross: list[Input] = []
    union: list[Input] = []
    join: list[Input] = []
    group: list[Input] = []

    @property
    def children(self) -> list[Input]:
        return self.cross + self.union + self.join + self.group

    def leaves(self) -> Iterator[PfsInput]:
        if self.pfs:
            yield self.pfs
        for child in self.children:
            yield from child.leaves()


class Secret(_Model):
    name: str
    key: str = ""
    mount_path: str = ""
    env_var: str = ""


class Transform(_Model):
    image: str = Field(min_length=1)
    cmd: list[str] = Field(min_length=1)
    err_cmd: list[str] = []
    env: dict[str, str] = {}
    secrets: list[Secret] = []
    image_pull_secrets: list[str] = []
    stdin: list[str] = []
    err_stdin: list[str] = []
    accept_return_code: list[int] = []
    debug: bool = False
    user: str = ""
    working_dir: str = ""
    memory_volume: bool = False
    datum_batching: bool = False


class Gpu(_Model):
    type: str
    number: int


class Resources(_Model):
    cpu: float = 0
    memory: str = ""
    disk: str = ""
    gpu: Gpu | None = None


class Service(_Model):
    internal_port: int
    external_port: int
    ip: str = ""
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "NodePort"


class Spout(_Model):
    service: Service | None = None


class Toleration(_Model):
    operator: Literal["EQUAL", "EXISTS"]
    key: str = ""
    value: str = ""
    effect: Literal["ALL_EFFECTS", "NO_SCHEDULE", "PREFER_NO_SCHEDULE", "NO_EXECUTE"] = "ALL_EFFECTS"
    toleration_seconds: int | None = None


class Scheduling(_Model):
    node_selector: dict[str, str] = {}
    priority_class_name: str = ""


class Project(_Model):
    name: str


class PipelineName(_Model):
    name: str
    project: Project = Field(default_factory=lambda: Project(name="default"))


class Parallelism(_Model):
    constant: int = Field(1, ge=1)


class Spec(_Model):
    """A CreatePipelineRequest. Fields that pachd refuses or ignores, such as `tfJob` and `salt`, are refused."""

    pipeline: PipelineName
    transform: Transform
    input: Input | None = None
    description: str = ""
    metadata: dict[Literal["annotations", "labels"], dict[str, str]] = {}
    output_branch: str = "master"
    parallelism_spec: Parallelism = Field(default_factory=lambda: Parallelism(constant=1))
    autoscaling: bool = False
    maximum_expected_uptime: Duration | None = None
    resource_requests: Resources = Field(default_factory=Resources)
    resource_limits: Resources = Field(default_factory=Resources)
    sidecar_resource_requests: Resources = Field(default_factory=Resources)
    sidecar_resource_limits: Resources = Field(default_factory=Resources)
    datum_set_spec: dict[Literal["number", "sizeBytes", "perWorker"], int] | None = None
    datum_tries: int = Field(3, ge=1)
    datum_timeout: Duration | None = None
    job_timeout: Duration | None = None
    reprocess_spec: Literal["until_success", "every_job"] = "until_success"
    scheduling_spec: Scheduling | None = None
    tolerations: list[Toleration] = []
    pod_spec: str = ""
    pod_patch: str = ""
    service: Service | None = None
    spout: Spout | None = None
    s3_out: bool = False
    egress: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return self.pipeline.name

    @property
    def repos(self) -> set[str]:
        """The repos that this pipeline reads."""
        return {leaf.repo for leaf in self.input.leaves()} if self.input else set()


def load_spec(path: Path) -> Spec:
    return parse_spec(path.read_bytes(), path)


def parse_spec(text: str | bytes, place: Path | str) -> Spec:
    try:
        return Spec.model_validate_json(text, strict=True)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'])) or 'file'}: {fault['msg']}" for fault in error.errors())
        raise SlidelineError(f"{place}: {'; '.join(faults)}. Correct the spec.") from error


def load_graph(folder: Path) -> list[Spec]:
    """The folder's specs, each after those that it reads."""
    return in_order([load_spec(path) for path in sorted(folder.glob("*.json"))])


def in_order(specs: list[Spec]) -> list[Spec]:
    by_name = {spec.name: spec for spec in specs}
    order = TopologicalSorter({spec.name: sorted(spec.repos & by_name.keys()) for spec in specs}).static_order()
    return [by_name[name] for name in order]
