"""Runs the examples of the README and the docs."""

import os
import re
import subprocess
import sys

import pytest

from support import PROGRAM, ROOT, lakefeed

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "build").symlink_to(PROGRAM.parent)
    env = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "python")}
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if language == "yaml":
            named = re.match(r"# (\S+\.yaml)\n", text)
            file = tmp_path / (named[1] if named else "example.yaml")
            file.write_text(text)
            lakefeed("validate", file, "--offline")
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], cwd=tmp_path, env=env, check=True)
        else:
            assert language == "sh"
            # Make's targets are only planned, since one of them is what runs this test.
            script = re.sub(r"^make ", f"make -n -C '{ROOT}' ", text, flags=re.MULTILINE)
            result = subprocess.run(
                ["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert result.returncode == 0, text + result.stderr


def test_reference_has_every_key_and_flag():
    reference = (ROOT / "docs" / "reference.md").read_text()
    keys = re.findall(r'\{"(\w+)",\s+(?:\[|read_|check_)', (ROOT / "src" / "pipeline" / "config.cc").read_text())
    flags = re.findall(r'"(--[\w-]+)",\s(?!fmt)', (ROOT / "src" / "cli" / "main.cc").read_text())
    flags += re.findall(r'"(--[\w-]+)", \w+, kHonoured', (ROOT / "src" / "compat" / "streamer.cc").read_text())
    reference += (ROOT / "docs" / "streamer.md").read_text()
    assert len(keys) > 40 and len(flags) > 15
    assert [key for key in keys if f"`{key}`" not in reference] == []
    assert [flag for flag in flags if flag not in reference] == []
