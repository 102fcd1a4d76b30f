"""The datums of an input, with Pachyderm's meaning of glob, cross, union, join and group."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, product
from typing import NamedTuple

from slideline.engine.globs import expand_key
from slideline.engine.repos import Repo
from slideline.engine.specs import Input


class Member(NamedTuple):
    """One matched file or folder. A datum finds it at /pfs/<name><path>."""

    name: str
    repo: str
    path: str
    join_key: str
    group_key: str
    outer: bool


type Datum = tuple[Member, ...]


def list_datums(node: Input, repos: Mapping[str, Repo]) -> list[Datum]:
    if pfs := node.pfs:
        return [
            (
                Member(
                    pfs.folder,
                    pfs.repo,
                    match.string,
                    expand_key(pfs.join_on, match),
                    expand_key(pfs.group_by, match),
                    pfs.outer_join,
                ),
            )
            for match in repos[pfs.repo].glob(pfs.glob)
        ]
    children = [list_datums(child, repos) for child in node.children]
    if node.cross:
        return [tuple(chain(*combination)) for combination in product(*children)]
    if node.join:
        return list(_join(children))
    if node.group:
        return _group(children)
    return list(chain(*children))


def _join(children: list[list[Datum]]) -> Iterator[Datum]:
    by_key: dict[str, list[list[Member]]] = defaultdict(lambda: [[] for _ in children])
    for index, datums in enumerate(children):
        for member in dict.fromkeys(chain(*datums)):
            by_key[member.join_key][index].append(member)
    for matches in by_key.values():
        if not all(matches):
            matches = [outer for members in matches if (outer := [member for member in members if member.outer])]
        if matches:
            yield from product(*matches)


def _group(children: list[list[Datum]]) -> list[Datum]:
    by_key: dict[str, list[Member]] = defaultdict(list)
    for member in dict.fromkeys(chain(*chain(*children))):
        by_key[member.group_key].append(member)
    return [tuple(members) for members in by_key.values()]
