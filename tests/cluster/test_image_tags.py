"""What goes into the images, checked without building them."""

import json
import os
import re
import shutil
import subprocess
import sys

from containers.build import LIBRARIES, NEEDS
from tests.cluster.support import ROOT


def pins(lock):
    return {(name, version) for name, version in re.findall(r"^([\w.-]+)==(\S+)", lock.read_text(), re.MULTILINE)}


def test_a_change_retags_only_the_images_that_hold_it(tmp_path):
    for folder in "src", "containers", "pipelines", "profiles":
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / ".python-version", tmp_path)

    def tags():
        script = "import build, json; print(json.dumps({n: i.tag for n, i in build.all_images('base').items()}))"
        variables = os.environ | {"PYTHONPATH": f"{tmp_path / 'src'}{os.pathsep}{tmp_path / 'containers'}"}
        return json.loads(subprocess.check_output([sys.executable, "-c", script], env=variables))

    def retagged(path):
        before = tags()
        with (tmp_path / path).open("a") as file:
            file.write("\n# edited\n")
        return {name for name, tag in tags().items() if tag != before[name]}

    assert retagged("src/slideline/stages/score.py") == {"score"}
    assert retagged("src/slideline/viewer/app.py") <= {"viewer", "models"}
    assert retagged("containers/libraries/training.lock") == {"train"}


def test_images_have_the_versions_of_a_local_install():
    """If this fails, run `make lock`."""
    local = pins(ROOT / "requirements.lock")
    for source in LIBRARIES.glob("*.in"):
        own = pins(source.with_suffix(".lock"))
        assert {(name.removesuffix("-gpu"), version) for name, version in own if "nvidia" not in name} <= local, source
        assert set(re.findall(r"^\w[\w-]+", source.read_text(), re.MULTILINE)) <= {name for name, _ in own}, source


def test_tensorflow_is_in_the_training_images_alone():
    holders = {
        name for name, libraries in NEEDS.items() if "tensorflow" in (LIBRARIES / f"{libraries}.lock").read_text()
    }
    assert holders == {"train", "train-cuda"}
