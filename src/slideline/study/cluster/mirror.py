"""Making one folder of a download hold what the cluster does."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from filelock import FileLock

from slideline.engine.pachyderm.connection import STREAMS, Connection
from slideline.engine.pachyderm.files import Entry, Version
from slideline.engine.publish import publish
from slideline.engine.store import Store
from slideline.errors import SlidelineError
from slideline.files import atomic_path
from slideline.study.local import disk_faults, set_aside

STATE_FOLDER = ".download"

type Sources = dict[str, tuple[Version, Entry]]
"""By the path that each file gets."""


def mirror(download: Path, part: str, list_sources: Callable[[], Sources]) -> int:
    """Fetch each new content once, change no visible file before all have arrived, and return the bytes fetched."""
    with disk_faults(download):
        store = Store(download / STATE_FOLDER / part)
        contents = store.folder / "contents"
        # Listing under the lock keeps an older version from replacing a newer one.
        with FileLock(store.folder / "lock"), ThreadPoolExecutor(STREAMS) as threads:
            wanted = list_sources()
            for path in wanted:
                if ".." in path.replace("\\", "/").split("/"):
                    raise SlidelineError(f"{part}{path}: this path leads out of {download}. Check what wrote it.")
            sources = {entry.digest: (version, entry) for version, entry in wanted.values()}
            present = {path.name for path in contents.glob("*")}
            fetched = sum(threads.map(partial(_fetch, contents), (sources[name] for name in sources.keys() - present)))
            for name in present - sources.keys():
                (contents / name).unlink()
            files = store.scan(contents).files
            shown = {path: files[f"/{entry.digest}"] for path, (_, entry) in wanted.items()}
            publish(store, download / part, shown, partial(set_aside, download))
    return fetched


def mirror_repo(download: Path, connection: Connection, repo: str) -> int:
    def list_sources() -> Sources:
        head = Version.head(connection, repo)
        return {entry.path: (head, entry) for entry in head.walk("/")}

    return mirror(download, repo, list_sources)


def _fetch(contents: Path, source: tuple[Version, Entry]) -> int:
    version, entry = source
    with atomic_path(contents / entry.digest) as path:
        with path.open("wb") as stream:
            stream.writelines(version.pieces(entry.path))
        path.chmod(0o444)
    return entry.size
