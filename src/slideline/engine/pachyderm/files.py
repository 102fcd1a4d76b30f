"""Reading a version of a repo, and committing to several repos all at once or not at all."""

import io
import random
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pachyderm_sdk.api import pfs

from slideline.engine.pachyderm.connection import Connection, NotThere, Overtaken
from slideline.errors import SlidelineError

STAGING = "staging"
TURN = "turn"
ATTEMPTS = 30
PAUSE_STEP_S = 0.2
_PIECE_BYTES = 2**22

type Writes = Mapping[str, Mapping[str, Path | bytes]]
"""For each path to be replaced, the files that take its place, by their whole paths. All paths start with `/`."""


class Entry(NamedTuple):
    path: str
    size: int
    digest: str
    """Pachyderm's hash of the content, which is not SHA-256."""


@dataclass(frozen=True)
class Version:
    """One commit of a repo. What it lacks reads as empty."""

    connection: Connection
    repo: str
    id: str

    @classmethod
    def head(cls, connection: Connection, repo: str) -> Version:
        with connection.faults():
            return cls(connection, repo, connection.client.pfs.inspect_branch(branch=connection.branch(repo)).head.id)

    @property
    def commit(self) -> pfs.Commit:
        return pfs.Commit(
            repo=self.connection.repo(self.repo), id=self.id, branch=self.connection.branch(self.repo, "")
        )

    def file(self, path: str) -> pfs.File:
        return pfs.File(commit=self.commit, path=path)

    def names(self, folder: str) -> list[str]:
        with suppress(NotThere), self.connection.faults():
            paths = [
                info.file.path.rstrip("/") for info in self.connection.client.pfs.list_file(file=self.file(folder))
            ]
            return [path.rpartition("/")[2] for path in paths if path != folder]
        return []

    def walk(self, path: str) -> list[Entry]:
        """The file at `path`, or all the files in that folder."""
        with suppress(NotThere), self.connection.faults():
            found = self.connection.client.pfs.walk_file(file=self.file(path))
            return [Entry(i.file.path, i.size_bytes, i.hash.hex()) for i in found if i.file_type == pfs.FileType.FILE]
        return []

    def read(self, glob: str) -> dict[str, bytes]:
        """The content of small files, by path, in one call."""
        with suppress(NotThere), self.connection.faults():
            archive = b"".join(piece.value for piece in self.connection.client.pfs.get_file_tar(file=self.file(glob)))
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                return {f"/{one.name.lstrip('/')}": file.read() for one in tar if (file := tar.extractfile(one))}
        return {}

    def pieces(self, path: str) -> Iterator[bytes]:
        with self.connection.faults():
            yield from (piece.value for piece in self.connection.client.pfs.get_file(file=self.file(path)))


def commit(connection: Connection, writes: Mapping[Version, Writes]) -> None:
    """Upload to a branch that no pipeline reads, then move every repo's master in one transaction.

    Each version is the one that was read to decide on its writes.
    """
    parents = {parent.repo: parent for parent in writes}
    staged = {parent.repo: _stage(parent, partial(_uploads, own)) for parent, own in writes.items()}
    for attempt in range(ATTEMPTS):
        time.sleep(random.uniform(0, attempt * PAUSE_STEP_S))
        with suppress(Overtaken):
            turns = [_take_turn(connection, repo) for repo in parents]
            for read, own in writes.items():
                if (now := Version.head(connection, read.repo)) != parents[now.repo]:
                    _refuse_overlap(parents[now.repo], now, own)
                    staged[now.repo] = _stage(now, partial(_copies, own, staged[now.repo]))
                    parents[now.repo] = now
            with connection.faults(), connection.client.transaction.transaction():
                for turn, version in zip(turns, staged.values(), strict=True):
                    connection.client.pfs.finish_commit(commit=turn)
                    connection.client.pfs.create_branch(branch=connection.branch(version.repo), head=version.commit)
            return
    raise SlidelineError(
        f"{connection.address}: others keep changing the study. Nothing was added or removed. Repeat the command."
    )


def _take_turn(connection: Connection, repo: str) -> pfs.Commit:
    """Pachyderm has no lock, but a branch has one open commit at most, and a commit can be finished only once.

    So a transaction that finishes this empty commit fails if anyone else has taken a turn since. Ending the turn
    before, instead of waiting for it, means that a killed client holds up nobody.
    """
    api, branch = connection.client.pfs, connection.branch(repo, TURN)
    with suppress(SlidelineError), connection.faults():  # usually, none is open
        api.finish_commit(commit=pfs.Commit(repo=branch.repo, branch=branch))
    with connection.faults():
        return api.start_commit(branch=branch)


def _stage(parent: Version, requests: Callable[[], Iterable[pfs.ModifyFileRequest]]) -> Version:
    connection, api, unreadable = parent.connection, parent.connection.client.pfs, []

    def stream(commit: pfs.Commit) -> Iterator[pfs.ModifyFileRequest]:
        yield pfs.ModifyFileRequest(set_commit=commit)
        try:
            yield from requests()
        except OSError as error:  # gRPC reads this in a thread of its own, and would hide the cause
            unreadable.append(error)

    with connection.faults():
        # Naming the parent leaves out whatever an interrupted upload left on this branch.
        started = api.start_commit(parent=parent.commit, branch=connection.branch(parent.repo, STAGING))
    try:
        with connection.faults():
            api.modify_file(stream(started))
            for error in unreadable:
                raise SlidelineError(f"{error.filename}: {error.strerror}. Nothing was added. Add it again.") from error
            api.finish_commit(commit=started)
    except BaseException:
        with suppress(SlidelineError), connection.faults():
            api.finish_commit(commit=started, error="the upload was interrupted")
        raise
    return Version(connection, parent.repo, started.id)


def _deletions(path: str) -> Sequence[pfs.ModifyFileRequest]:
    """Pachyderm deletes a folder only if its path ends with a slash."""
    return [pfs.ModifyFileRequest(delete_file=pfs.DeleteFile(path=path + end)) for end in ("", "/")]


def _uploads(writes: Writes) -> Iterator[pfs.ModifyFileRequest]:
    for replaced, files in writes.items():
        yield from _deletions(replaced)
        for path, content in files.items():
            yield pfs.ModifyFileRequest(add_file=pfs.AddFile(path=path, raw=b""))
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
                while piece := source.read(_PIECE_BYTES):
                    yield pfs.ModifyFileRequest(add_file=pfs.AddFile(path=path, raw=piece))


def _copies(writes: Writes, uploaded: Version) -> Iterator[pfs.ModifyFileRequest]:
    """The same writes on top of somebody else's, without sending the files again."""
    for replaced, files in writes.items():
        yield from _deletions(replaced)
        yield from (pfs.ModifyFileRequest(copy_file=pfs.CopyFile(dst=path, src=uploaded.file(path))) for path in files)


def _refuse_overlap(before: Version, now: Version, writes: Writes) -> None:
    with now.connection.faults():
        for change in now.connection.client.pfs.diff_file(new_file=now.file("/"), old_file=before.file("/")):
            path = (change.new_file.file.path or change.old_file.file.path).rstrip("/")
            if path in writes:
                raise SlidelineError(
                    f"{now.connection.address}: somebody else changed {now.repo}{path} meanwhile. "
                    "Nothing was added or removed. Repeat the command."
                )
