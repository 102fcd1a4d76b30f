"""The jobs of a `nuclei` profile."""

from slideline.profiles.tasks.nuclei import Profile, TestSet
from slideline.stages.layout import START_FOLDER, TEACHER_FOLDER
from slideline.stages.plan import Model, Plan


def make_plan(profile: Profile, plan: Plan) -> None:
    model = _trained(profile, plan) if profile.sources else plan.ready_model(profile.model or "default")
    own_tests = [TestSet(**source.for_patches().model_dump()) for source in profile.sources]
    for test in own_tests if profile.tests is None else profile.tests:
        plan.evaluate(model, test.dataset, test=test, optional=profile.tests is None)
    run = plan.infer(plan.model(model), tissue=profile.tissue)
    segmenter = plan.ready_model(profile.score.segmenter) if profile.score.segmenter else None
    scores = plan.score(run, segmenter, score=profile.score)
    plan.report("survival", scores)


def _trained(profile: Profile, plan: Plan) -> Model:
    patch_sets = [
        plan.dataset_patches(source.dataset, source=source.for_patches(), patches=profile.patches)
        for source in profile.sources
    ]
    models = {TEACHER_FOLDER.format(index): name for index, name in enumerate(profile.network.teachers)}
    if profile.network.start_from:
        models[START_FOLDER] = profile.network.start_from
    training_set = plan.training_set(patch_sets, models, augment=profile.augment, seed=profile.seed)
    training = profile.for_training()
    return {"": plan.train(profile.network.architecture, training_set, training=training, patch_sets=patch_sets)}
