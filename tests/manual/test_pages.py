"""What the manual names must exist."""

import re

import pytest
import typer.main

from slideline.cli.app import app
from tests.manual.pages import ROOT, commands_in

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_make_target_and_link_exists(page):
    verbs, text = typer.main.get_command(app).commands, page.read_text()
    for verb, *words in commands_in(page):
        known = {option for parameter in verbs[verb].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known
    for target in re.findall(r"(?:`|^)make ([a-z-]+)", text, re.MULTILINE):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
