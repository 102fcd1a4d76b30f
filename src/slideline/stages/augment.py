"""The `augment` stage: one patch set of a training set, or a model that its training starts or learns from."""

from importlib import import_module

from slideline.stages.datum import Datum, stage
from slideline.stages.ready_models import fetch


@stage
def main(datum: Datum) -> None:
    if "task" in datum.job:
        import_module(f"slideline.stages.{datum.job['task']}.augment").run(datum)
    else:
        fetch(datum)


if __name__ == "__main__":
    main()
