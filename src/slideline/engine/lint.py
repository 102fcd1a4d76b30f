"""What pachd and Kubernetes would refuse in a spec, or accept and then get wrong."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError
from pathlib import Path

from slideline.engine.globs import captures_named, compile_glob
from slideline.engine.specs import Input, PfsInput, Spec, Trigger, in_order, load_spec
from slideline.errors import SlidelineError

MAX_PIPELINES = 16
MAX_WORKERS = 8
_NAME = re.compile(r"[A-Za-z0-9_-]+")
_POD_NAME = re.compile(r"[a-z]([a-z0-9-]{0,49}[a-z0-9])?")
_QUANTITY = re.compile(r"(\d+(?:\.\d+)?)(?:([KMGTPE])i|([kMGTPE]))?")
_CRON_FIELD = r"(?:[*?]|\w+(?:-\w+)?)(?:/\d+)?"
_CRON = re.compile(
    r"@(?:yearly|annually|monthly|weekly|daily|midnight|hourly|every (?:\d+(?:\.\d+)?(?:h|ms|m|s))+)"
    rf"|(?:{_CRON_FIELD}(?:,{_CRON_FIELD})*(?: +|$)){{5}}"
)
_CRON_RANGES = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 6)]
_CRON_WORDS = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat", re.IGNORECASE)

type Secrets = Mapping[str, Collection[str]]


def quantity_bytes(text: str) -> float | None:
    """The size of a Kubernetes quantity such as `2Gi`, or None if it is not one."""
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    number, binary, decimal = match.groups()
    return float(number) * (1024 if binary else 1000) ** " KMGTPE".index((binary or decimal or " ").upper())


def lint_specs(
    paths: Sequence[Path], input_repos: Collection[str], pipelines: Collection[str] = (), secrets: Secrets | None = None
) -> list[str]:
    """One line for each fault in a graph, given the repos, other pipelines and keys of each secret that exist."""
    problems: list[str] = []
    specs: dict[Path, Spec] = {}
    for path in paths:
        try:
            specs[path] = load_spec(path)
        except SlidelineError as error:
            problems.append(str(error))
    names = Counter(spec.name for spec in specs.values())
    known = {*input_repos, *pipelines, *names, *(path.stem for path in paths if path not in specs)}
    for path, spec in specs.items():
        faults = list(lint_spec(spec, secrets or {}))
        faults += [f"input: there is no repo {repo!r}. Use one of {sorted(known)}." for repo in spec.repos - known]
        if spec.name in input_repos or names[spec.name] > 1:
            faults.append(f"pipeline.name: {spec.name!r} already names a repo or a pipeline. Choose another name.")
        problems += [f"{path}: {fault}" for fault in faults]
    try:
        in_order(list(specs.values()))
    except CycleError as error:
        problems.append(
            f"{paths[0].parent}: input: {' -> '.join(error.args[1])} is a cycle. Remove one of these inputs."
        )
    if len(paths) > MAX_PIPELINES:
        problems.append(f"{paths[0].parent}: the community edition allows {MAX_PIPELINES} pipelines. Merge some.")
    return problems


def lint_spec(spec: Spec, secrets: Secrets) -> Iterator[str]:
    yield from _names(spec)
    yield from _pod(spec, secrets)
    yield from _mode(spec)
    if spec.input:
        yield from _input(spec.input, combined=False)
        _, repeated = _folders(spec.input)
        yield from (f"input: the name {name!r} is used twice. Give one of them another `name`." for name in repeated)


def _names(spec: Spec) -> Iterator[str]:
    project = spec.pipeline.project.name
    for field, name in ("pipeline.name", spec.name), ("pipeline.project.name", project):
        if not _POD_NAME.fullmatch(name):
            yield f"{field}: {name!r} cannot name a pod. Use a letter, then up to 50 of a-z, 0-9 and inner hyphens."
    if len(f"{project}-{spec.name}-v99") > 63:
        yield "pipeline.name: with the project's it is over 58 characters. Shorten either."
    if not _NAME.fullmatch(spec.output_branch):
        yield "outputBranch: use only letters, digits, - and _."


def _pod(spec: Spec, secrets: Secrets) -> Iterator[str]:
    for field, resources in {
        "resourceRequests": spec.resource_requests,
        "resourceLimits": spec.resource_limits,
        "sidecarResourceRequests": spec.sidecar_resource_requests,
        "sidecarResourceLimits": spec.sidecar_resource_limits,
    }.items():
        for kind, text in ("memory", resources.memory), ("disk", resources.disk):
            if text and quantity_bytes(text) is None:
                yield f"{field}.{kind}: {text!r} is not a quantity. Write it like 2G or 2Gi."
    if spec.resource_requests.gpu not in (None, spec.resource_limits.gpu):
        yield "resourceRequests.gpu: Kubernetes takes GPUs from the limits. Put the same in resourceLimits."
    for field, text in ("podSpec", spec.pod_spec), ("podPatch", spec.pod_patch):
        try:
            json.loads(text or "null")
        except ValueError as error:
            yield f"{field}: {error}. Write JSON inside the string."
    for secret in spec.transform.secrets:
        if secret.name not in secrets:
            yield f"transform.secrets: there is no secret {secret.name!r}. Create it first."
        elif secret.env_var and secret.key not in secrets[secret.name]:
            yield f"transform.secrets: {secret.name!r} has no key {secret.key!r} for envVar. Name one of its keys."


def _mode(spec: Spec) -> Iterator[str]:
    service = spec.service or (spec.spout.service if spec.spout else None)
    if not spec.input and not spec.spout:
        yield "input: missing. Name the repos to read."
    if service and spec.parallelism_spec.constant != 1:
        yield "parallelismSpec: a service has one worker. Set constant to 1."
    if spec.parallelism_spec.constant > MAX_WORKERS:
        yield f"parallelismSpec: the community edition allows {MAX_WORKERS} workers. Lower constant."
    if service and service.type == "NodePort" and not 30000 <= service.external_port <= 32767:
        yield "service.externalPort: a NodePort is 30000 to 32767. Choose one of those."
    if spec.s3_out and (service or spec.spout):
        yield "s3Out: services and spouts cannot have it. Remove it."
    if spec.spout and spec.autoscaling:
        yield "autoscaling: a spout cannot have it. Remove it."
    if spec.spout and spec.input and not service:
        yield "input: a spout has none unless it holds a service. Remove it."
    if spec.maximum_expected_uptime and not spec.autoscaling:
        yield "maximumExpectedUptime: it needs autoscaling. Set autoscaling, or remove it."
    if spec.datum_set_spec is not None and not any(spec.datum_set_spec.values()):
        yield "datumSetSpec: pachd divides by zero when it is empty. Set a field, or remove it."


def _input(node: Input, combined: bool) -> Iterator[str]:
    if sum(map(bool, (node.pfs, node.cron, node.cross, node.union, node.join, node.group))) != 1:
        yield "input: each node needs exactly one of pfs, cron, cross, union, join and group. Nest them."
    if node.pfs:
        yield from (f"input {node.pfs.folder!r}: {fault}" for fault in _pfs(node.pfs, combined))
    if node.cron and not _is_cron(node.cron.spec):
        yield f"input.cron.spec: {node.cron.spec!r} is not a cron expression. Write five fields, or @every 10m."
    for child in node.children:
        yield from _input(child, combined or not node.cross)


def _pfs(pfs: PfsInput, combined: bool) -> Iterator[str]:
    for field, name in ("repo", pfs.repo), ("branch", pfs.branch or "master"), ("project", pfs.project or "default"):
        if not _NAME.fullmatch(name):
            yield f"{field}: {name!r} is not a name. Use only letters, digits, - and _."
    if pfs.folder in ("out", ".env"):
        yield "name: Pachyderm keeps it for itself. Choose another."
    if pfs.commit:
        yield "commit: an input follows a branch. Remove it."
    if pfs.s3 and (pfs.glob != "/" or pfs.lazy or pfs.empty_files or combined):
        yield "s3: use the glob /, without lazy or emptyFiles, and outside any join, group or union."
    yield from _glob(pfs)
    if pfs.trigger:
        yield from _trigger(pfs.trigger, pfs.branch)


def _glob(pfs: PfsInput) -> Iterator[str]:
    try:
        captures = {str(number + 1) for number in range(compile_glob(pfs.glob).groups)}
    except ValueError as error:
        yield f"glob: {error} in {pfs.glob!r}. Correct the pattern."
        return
    if not pfs.glob:
        yield "glob: empty. Use / for the whole repo."
    for field, key in ("joinOn", pfs.join_on), ("groupBy", pfs.group_by):
        for name in set(captures_named(key)) - captures:
            yield f"{field}: the glob has no capture ${name}. Put parentheses round that part of the glob."


def _trigger(trigger: Trigger, branch: str) -> Iterator[str]:
    if branch and trigger.branch in ("", branch):
        yield "trigger.branch: it must follow a branch other than its own. Name one."
    if trigger.commits < 0:
        yield "trigger.commits: negative. Use 1 or more."
    if trigger.size and not re.fullmatch(r"\d+(\.\d+)? ?([kKmMgGtTpP]i?)?[bB]?", trigger.size):
        yield f"trigger.size: {trigger.size!r} is not a size. Write it like 100M."
    for field, text in ("cronSpec", trigger.cron_spec), ("rateLimitSpec", trigger.rate_limit_spec):
        if text and not _is_cron(text):
            yield f"trigger.{field}: {text!r} is not a cron expression. Write five fields, or @every 10m."


def _is_cron(text: str) -> bool:
    if not _CRON.fullmatch(text):
        return False
    return text[0] == "@" or all(
        low <= int(value) <= high if value.isdigit() else _CRON_WORDS.fullmatch(value)
        for field, (low, high) in zip(text.split(), _CRON_RANGES, strict=True)
        for value in re.findall(r"\w+", re.sub(r"/\d+", "", field))
    )


def _folders(node: Input) -> tuple[set[str], set[str]]:
    """The input names under a node, and those that one datum would get twice."""
    names = {node.pfs.folder} if node.pfs else {node.cron.name} if node.cron else set()
    repeated: set[str] = set()
    for child in node.children:
        child_names, child_repeated = _folders(child)
        repeated |= child_repeated if node.union else child_repeated | (names & child_names)
        names |= child_names
    return names, repeated
