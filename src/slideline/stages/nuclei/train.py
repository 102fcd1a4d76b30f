from slideline.nuclei.settings import NucleusTraining
from slideline.nuclei.training import train_nucleus_model
from slideline.nuclei.training_batches import PatchSet
from slideline.stages.datum import Datum
from slideline.stages.layout import PATCHES_FOLDER, START_FOLDER, TEACHER_FOLDER


def run(datum: Datum) -> None:
    settings, folder = NucleusTraining(**datum.job["training"]), datum.input("augment")
    sets = [
        PatchSet(source, folder / key / PATCHES_FOLDER, folder / key)
        for source, key in zip(settings.sources, datum.job["patch_sets"], strict=True)
    ]
    start = folder / START_FOLDER if settings.network.start_from else None
    teachers = [folder / TEACHER_FOLDER.format(index) for index in range(len(settings.network.teachers))]
    train_nucleus_model(datum.out.name, settings, sets, datum.out, datum.scratch, start, teachers)
