"""Trained networks as SavedModels, for sites that run TensorFlow Serving."""

import tempfile
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from slideline.errors import SlidelineError, require_extra
from slideline.models.card import CARD_FILE, SHIPPED_MODELS, ModelCard
from slideline.publish import writable

if TYPE_CHECKING:
    import keras


def export_saved_model(model: str | Path, out: Path) -> Path:
    """Write the next numbered version under `out`, and return its folder.

    Its signature takes `image`, uint8 RGB of shape (N, H, W, 3) at the card's µm per pixel, and gives `output`.
    """
    folder = Path(model) if (Path(model) / CARD_FILE).is_file() else SHIPPED_MODELS / model
    if not (folder / CARD_FILE).is_file():
        raise SlidelineError(
            f"{model}: it is no model. Give a shipped one, or the folder of one network's {CARD_FILE}."
        )
    require_extra("train", "keras", "tensorflow")
    import keras
    import tensorflow as tf

    from slideline.models.export import WEIGHTS_FILE, load_weights

    trained = folder / ModelCard.load(folder).network_folder
    if not (trained / WEIGHTS_FILE).is_file():
        raise SlidelineError(f"{model}: it has no {WEIGHTS_FILE}. Choose a trained network.")
    network = _build(ModelCard.load(trained))
    load_weights(network, trained)
    archive = keras.export.ExportArchive()
    archive.track(network)
    archive.add_endpoint(
        "serving_default",
        lambda image: {"output": network(tf.cast(image, tf.float32), training=False)},
        [tf.TensorSpec(network.input_shape, tf.uint8, "image")],
    )
    with writable(out):
        out.mkdir(parents=True, exist_ok=True)
        # A server that watches `out` must never see half a version.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
            archive.write_out(str(fresh := Path(scratch, "version")), verbose=False)
            (fresh / "assets.extra").mkdir()
            (folder / CARD_FILE).copy_into(fresh / "assets.extra")
            last = max((int(path.name) for path in out.iterdir() if path.name.isdecimal()), default=0)
            return fresh.rename(out / str(last + 1))


def _build(card: ModelCard) -> keras.Model:
    if card.task == "nuclei":
        from slideline.nuclei.settings import NucleusTraining

        shape = {name: card.settings[name] for name in ("network", "patches", "augment") if name in card.settings}
        settings = NucleusTraining.model_validate(shape | {"sources": [{"dataset": card.name}]})
        return import_module(f"slideline.nuclei.{card.architecture}.recipe").recipe(settings).build()
    from slideline.lesions import networks
    from slideline.lesions.settings import ClassifierSettings, SegmenterSettings

    stored = {name: value for name, value in card.settings.items() if name in SegmenterSettings.model_fields}
    if card.decoding["role"] == "segmenter":
        return networks.unet(SegmenterSettings(**stored))
    return networks.classifier(ClassifierSettings(**stored))
