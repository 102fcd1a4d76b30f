"""Reaching pachd, and saying in one line why that failed."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc
from pachyderm_sdk import Client, constants
from pachyderm_sdk.api import pfs, pps

from slideline.errors import SlidelineError

BRANCH = "master"
STREAMS = 8
"""Calls to have under way at once, where a verb needs one for each file or datum."""
_ADDRESS = re.compile(r"(grpcs?://(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5})/([a-z](?:[a-z0-9-]{0,38}[a-z0-9])?)/?")

constants.GRPC_CHANNEL_OPTIONS += [
    # The SDK's calls take no timeout. Without pings, a connection that died silently would hang them for good.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Otherwise a new connection waits out the back-off of one that was lost.
    ("grpc.use_local_subchannel_pool", 1),
]
# The SDK raises each stream's error a second time, in a callback, and gRPC logs that.
logging.getLogger("grpc._channel").addFilter(lambda record: "allback" not in str(record.msg))


class NotThere(SlidelineError):
    """The project, or something in it, does not exist."""


class Overtaken(SlidelineError):
    """Somebody else finished a commit first, or has one open on the branch."""


class Connection:
    def __init__(self, address: str) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            raise SlidelineError(
                f"{address}: it is no cluster address. Write grpc://HOST:PORT/PROJECT, or grpcs://… for TLS, "
                "with a project name of a-z, 0-9 and hyphens."
            )
        server, self.project = match.groups()
        self.address = f"{server}/{self.project}"
        authorities = os.environ.get("SSL_CERT_FILE") if server.startswith("grpcs") else None
        try:
            self.client = Client.from_pachd_address(server, root_certs=authorities and Path(authorities).read_bytes())
        except (OSError, ValueError) as error:
            raise SlidelineError(f"{address}: {error}. Correct the address, or SSL_CERT_FILE.") from error

    def repo(self, name: str) -> pfs.Repo:
        return pfs.Repo(name=name, type="user", project=pfs.Project(name=self.project))

    def branch(self, repo: str, name: str = BRANCH) -> pfs.Branch:
        return pfs.Branch(repo=self.repo(repo), name=name)

    def pipeline(self, name: str) -> pps.Pipeline:
        return pps.Pipeline(name=name, project=pfs.Project(name=self.project))

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Wrap calls in this. Listings raise only as they are read, so read them inside too."""
        try:
            yield
        except ConnectionError as error:
            raise self._unreachable() from error
        except grpc.RpcError as error:
            raise self._explain(error) from error

    def _explain(self, error: grpc.RpcError) -> SlidelineError:
        cause = " ".join(error.details().split()).rstrip(".")[:300]
        match error.code():
            case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
                return self._unreachable()
            case grpc.StatusCode.UNAUTHENTICATED | grpc.StatusCode.PERMISSION_DENIED:
                return SlidelineError(f"{self.address}: {cause}. Put a valid token in {constants.AUTH_TOKEN_ENV}.")
            case grpc.StatusCode.NOT_FOUND:
                return NotThere(f"{self.address}: {cause}. Check the project's name, or run `slideline deploy`.")
        # These two have no status code of their own.
        kind = Overtaken if re.search("has (already|not been) finished", error.details()) else SlidelineError
        return kind(f"{self.address}: pachd answered: {cause}. Its own log has the details.")

    def _unreachable(self) -> SlidelineError:
        return SlidelineError(
            f"{self.address}: there is no connection to pachd. Check the address and the network, "
            "and repeat the command. Jobs go on meanwhile."
        )
