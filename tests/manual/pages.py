"""Reading the manual's commands, and running them as a user would."""

import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from urllib.request import urlopen

from tests.support import run_slideline
from tests.viewer.serving import serving

ROOT = Path(__file__).parents[2]


def commands_in(page):
    lines = (ROOT / page).read_text().replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.lstrip().startswith("slideline ")]


def follow(page, folder):
    """Run a page's commands in order. Servers take a free port in place of the page's."""
    for words in commands_in(page):
        if words[0].startswith("serve"):
            with chdir(folder), serving(*words) as server, urlopen(f"{server.url}/api/models") as reply:
                assert b"default" in reply.read(), words
            continue
        expanded = [path for word in words for path in (folder.glob(word) if "*" in word else [word])]
        result = run_slideline(*expanded, cwd=folder)
        assert result.returncode == 0, (words, result.stdout, result.stderr)


def run_python_of(page, folder):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    subprocess.run([sys.executable, "-c", example], cwd=folder, check=True)
