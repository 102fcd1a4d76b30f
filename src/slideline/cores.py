"""How many cores this process may keep busy."""

import os

CORES_VARIABLE = "SLIDELINE_CORES"


def available_cores() -> int:
    """The share that a runner or a pod gave this process, or else every core that it may use."""
    if share := os.environ.get(CORES_VARIABLE):
        return max(1, int(share))
    return os.process_cpu_count() or 1
