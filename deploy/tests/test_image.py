"""The files that reach the image's build are a whole crate."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from conftest import DEPLOY
from docker.utils.build import exclude_paths


def test_the_context_has_every_file_that_the_build_reads(tmp_path):
    root = DEPLOY.parent
    lines = (root / ".dockerignore").read_text().splitlines()
    for path in exclude_paths(str(root), [line for line in lines if not line.startswith("#")]):
        if (root / path).is_file():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / path, tmp_path / path)

    # Cargo refuses a manifest whose targets have no source.
    command = ["cargo", "metadata", "--no-deps", "--locked", "--format-version=1"]
    [package] = json.loads(subprocess.check_output(command, cwd=tmp_path))["packages"]
    assert all(Path(target["src_path"]).is_file() for target in package["targets"])
    for folder in ("src", "proto"):
        assert all(
            (tmp_path / own.relative_to(root)).exists() for own in (root / folder).rglob("*.*")
        )
    for source in [tmp_path / "build.rs", *(tmp_path / "src").rglob("*.rs")]:
        for included in re.findall(r'include(?:_str|_bytes)?!\("(.+?)"\)', source.read_text()):
            assert (source.parent / included).is_file(), included
