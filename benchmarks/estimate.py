"""An estimate, not a benchmark: time, storage and cost of a cohort on the AKS overlay, for docs/cluster.md."""

import argparse

# Measured on the densely cellular slides of benchmarks/count.py.
SECONDS_PER_MM2_ON_TWO_CORES = 0.81
RESULT_MB_PER_MM2 = 2.1

# Assumed.
COPY_MB_PER_SECOND = 100
NODE_DOLLARS_PER_HOUR = 0.80
BLOB_DOLLARS_PER_TB_MONTH = 20
VOLUME_DOLLARS_PER_TB_MONTH = 160

WORKERS = 8
CORES_PER_WORKER = 12
STAGES_THAT_COPY_A_SLIDE = 3


def estimate(slides: int = 10_000, tissue_mm2: float = 200, slide_mb: float = 1000) -> str:
    core_hours = slides * tissue_mm2 * 2 * SECONDS_PER_MM2_ON_TWO_CORES / 3600
    slides_mb, results_mb = slides * slide_mb, slides * tissue_mm2 * RESULT_MB_PER_MM2
    # `infer` uploads its results, and `score` downloads them.
    copying_hours = (STAGES_THAT_COPY_A_SLIDE * slides_mb + 2 * results_mb) / COPY_MB_PER_SECOND / 3600
    node_hours, stored_tb = core_hours / CORES_PER_WORKER + copying_hours, (slides_mb + results_mb) / 1e6
    rows = [
        ("Cohort", f"{slides:,} slides", f"{tissue_mm2:g} mm² of tissue and {slide_mb:,g} MB each (assumed)"),
        (
            "Counting",
            f"{core_hours:,.0f} core-hours",
            f"{SECONDS_PER_MM2_ON_TWO_CORES} s per mm² on two cores (measured)",
        ),
        ("Copying to and from workers", f"{copying_hours:,.0f} worker-hours", f"{COPY_MB_PER_SECOND} MB/s (assumed)"),
        ("Time", f"{node_hours / WORKERS:,.0f} hours", f"{WORKERS} workers of {CORES_PER_WORKER} cores"),
        ("Results", f"{results_mb / 1e6:,.1f} TB", f"{RESULT_MB_PER_MM2} MB per mm² (measured)"),
        (
            "Computing",
            f"${node_hours * NODE_DOLLARS_PER_HOUR:,.0f}",
            f"${NODE_DOLLARS_PER_HOUR:.2f} a node-hour (assumed)",
        ),
        *(
            (f"{name}, {stored_tb:,.1f} TB", f"${stored_tb * price:,.0f} a month", f"${price} a TB-month (assumed)")
            for name, price in {
                "Object storage": BLOB_DOLLARS_PER_TB_MONTH,
                "The viewer's copy": VOLUME_DOLLARS_PER_TB_MONTH,
            }.items()
        ),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [("", "Estimate", "From"), ("---",) * 3, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--slides", type=int)
    parser.add_argument("--tissue-mm2", type=float)
    parser.add_argument("--slide-mb", type=float)
    print(estimate(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
