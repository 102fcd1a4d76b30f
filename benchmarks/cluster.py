"""The verbs on a cluster, against the STAND-IN for pachd. It shows the client's cost and calls, not Pachyderm's."""

import os
import shutil

from benchmarks.stand_in import write_slides
from benchmarks.support import BUILD, SLIDELINE, print_table, timed_command
from tests.cluster.stand_in_pachd import StandInPachd
from tests.cluster.support import absent_images

HOME = BUILD / "cluster"
COHORTS = (5, 200)


def cohort(size: int) -> dict[str, str]:
    home = HOME / str(size)
    write_slides(slides := home / "slides", size)
    images = absent_images(home)
    pachd, copy = StandInPachd(home / "pachd"), home / "copy"
    steps = {
        "deploy": [pachd.address, "--images", images],
        "add": [pachd.address, slides],
        "run": [pachd.address],
        "status": [pachd.address],
        "logs": [pachd.address, "infer"],
        "compare": [pachd.address],
        "download": [pachd.address, copy],
        "provenance": [copy / "results" / "main" / "report" / "0.txt"],
        "remove": [pachd.address, "0000"],
    }
    costs = {}
    try:
        for verb, words in steps.items():
            pachd.calls.clear()
            costs[f"`{verb}`"] = f"{timed_command(*SLIDELINE, verb, *words).seconds:.1f} s, {len(pachd.calls)} calls"
    finally:
        pachd.stop()
    return costs


def main() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    # `deploy` and `status` would otherwise ask the Kubernetes cluster of whoever runs this.
    os.environ["KUBECONFIG"] = str(HOME / "no-kubeconfig")
    small, large = map(cohort, COHORTS)
    header = ["", *(f"{size} stand-in slides" for size in COHORTS)]
    print_table("Verbs against the stand-in for pachd", header, [[verb, small[verb], large[verb]] for verb in small])
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
