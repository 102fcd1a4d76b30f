import json
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import tifffile
from typer.testing import CliRunner

from containers.build import NEEDS
from slideline.cli.app import app
from tests.study.support import write

ROOT = Path(__file__).parents[2]
SCORING = "score: {regions: tissue, segmenter: null}\n"
TINY_PROFILE = f"""task: nuclei
sources: [{{dataset: drawn, mpp: 0.25, validation_fraction: 0}}]
tests: [{{dataset: drawn, mpp: 0.25}}]
augment: {{crop_px: 64}}
network: {{width: 8, imagenet: false, calibrate: false}}
training: {{steps: 6, checkpoint_steps: 6, batch_size: 2}}
{SCORING}"""


def cli(*arguments):
    """A command in this process. A SlidelineError is raised, as `main` would print it."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def absent_images(folder):
    """A list of images that do not exist."""
    references = {name: f"registry.invalid/slideline/{name}:1111" for name in NEEDS}
    Path(folder, "images.json").write_text(json.dumps({"format": 1, "version": "1.2.3", "images": references}))
    return folder / "images.json"


def draw_nuclei(width_px, height_px, seed):
    """Purple discs on pink, and their ids."""
    random, ids = np.random.default_rng(seed), np.zeros((height_px, width_px), np.uint16)
    for number, (x, y) in enumerate(np.ndindex(width_px // 48, height_px // 48), start=1):
        centre = np.array([x, y]) * 48 + random.integers(16, 32, 2)
        cv2.circle(ids, centre.tolist(), int(random.integers(9, 15)), number, cv2.FILLED)
    colours = np.where(ids[..., None], (70, 30, 110), (225, 150, 195)) + random.normal(0, 6, (*ids.shape, 3))
    return colours.clip(0, 255).astype(np.uint8), ids


def drawn_slide(path, width_px=384, height_px=288):
    image, _ = draw_nuclei(width_px, height_px, seed=9)
    tifffile.imwrite(path, image, tile=(96, 96), resolution=(40_000, 40_000), resolutionunit="CENTIMETER")
    return path


def tiny_training(folder):
    """A data set of drawn nuclei, a slide like it, and a profile that trains on it for a few steps."""
    for number in range(3):
        for part, image in zip(("images", "inst_masks"), draw_nuclei(192, 192, number), strict=True):
            (folder / "drawn" / part).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / "drawn" / part / f"{number}.png"), image[..., ::-1] if image.ndim == 3 else image)
    _, profile = write(folder, {"drawn/index.csv": "image,split\n2,test", "main.yaml": TINY_PROFILE})
    return [folder / "drawn", profile, drawn_slide(folder / "field (1).tif")]


def free_port():
    """From below the range that outgoing connections use, or one of them could take it before its server starts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 10_000 + secrets.randbelow(22_000))) as listener:
            return listener.getsockname()[1]
