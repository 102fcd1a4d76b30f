import pytest

from slideline.models.card import SHIPPED_MODELS, ModelCard
from slideline.nuclei.evaluate import evaluate


@pytest.mark.parametrize(
    ("model", "dataset", "floors"),
    [
        ("accurate", "consep", {"pq": 0.53, "detection_f1": 0.75, "inflammatory_f1": 0.75}),
        ("default", "consep", {"pq": 0.50, "detection_f1": 0.745, "inflammatory_f1": 0.74}),
        ("default", "monusac", {"lymphocyte_f1": 0.80}),
        ("default", "brca_m2c", {"inflammatory_counted_per_true": 0.8}),
    ],
)
def test_a_shipped_model_scores_what_its_card_says(shared_data, model, dataset, floors):
    scores = evaluate(model, shared_data / "nuclei" / dataset)
    assert scores["patients_seen_in_training"] == []
    assert scores["headline"] == pytest.approx(ModelCard.load(SHIPPED_MODELS / model).scores["test"][dataset], rel=0.01)
    assert all(scores["headline"][name] >= floor for name, floor in floors.items())
    assert scores["headline"].get("inflammatory_counted_per_true", 1) <= 1.25
