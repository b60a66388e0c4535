"""Following each guide as its reader does, in an empty folder.

A Python block whose first line is `# NAME` is saved under that name, and each line of a shell block is run.
A command must exit with 0, unless it ends in a comment such as `# exits with 1`.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BRIEFLY = ["--device", "cpu", "--tracer", "kineto", "--max-time", "0.05"]


def run(line, cli, folder):
    program, *words = shlex.split(line, comments=True)
    if program == "profharness" and words[0] != "audit" and not {"&&", "|", ">"} & set(words):
        return cli(*words, *(BRIEFLY if words[0] in ("profile", "score") else []), cwd=folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(line, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.nsys
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_the_commands_of_a_guide_work(guide, cli, started_warm, tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    commands = 0
    for language, text in BLOCK.findall(guide.read_text()):
        if language == "python" and (name := re.match(r"# (\S+\.py)\n", text)):
            (tmp_path / name[1]).write_text(text)
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else []:
            done, expected = run(line, cli, tmp_path), re.search(r"# exits with (\d+)", line)
            assert done.returncode == (int(expected[1]) if expected else 0), f"{line}\n{done.stdout}\n{done.stderr}"
            commands += 1
    assert commands


def test_the_readme_shows_todays_output(cli, recording):
    shown = next(text for language, text in BLOCK.findall((ROOT / "README.md").read_text()) if not language)
    printed = cli("validate", recording("rope_bwd_checked")).stdout
    assert [part for part in shown.split("...\n") if part not in printed] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_the_pages_leads_somewhere():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
