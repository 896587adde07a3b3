"""The manual's commands print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY

ROOT = Path(__file__).parents[3]
NUMBER = r"-?\d+\.\d+(?:e-?\d+)?"


def assert_same(printed, shown, rel):
    """The last of seventeen digits differ between instruction sets."""
    assert re.split(NUMBER, printed) == re.split(NUMBER, shown)
    ours, theirs = ([float(x) for x in re.findall(NUMBER, text)] for text in (printed, shown))
    assert ours == pytest.approx(theirs, rel=rel)


@pytest.fixture
def run(tmp_path):
    """Runs a command beside the examples, with `lossd` on the path."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "lossd.bin").mkdir()
    (tmp_path / "lossd.bin/lossd").symlink_to(Path(BINARY).resolve())
    variables = os.environ | {"PATH": f"{tmp_path / 'lossd.bin'}{os.pathsep}{os.environ['PATH']}"}
    return lambda *command, **more: subprocess.check_output(
        command, cwd=tmp_path, env=variables | more, text=True
    )


def assert_three_commands_print_what_is_shown(page, run, rel=1e-7):
    commands = re.findall(r"```console\n\$ (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(commands) == 3
    for command, shown in commands:
        assert_same(run("sh", "-c", command), shown, rel)


def test_the_page_on_groups(run):
    # Variances stop short of their optimum, where rounding can change the last digit shown.
    assert_three_commands_print_what_is_shown((ROOT / "docs/groups.md").read_text(), run, 1e-4)


def test_the_tutorial(address, run, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    assert_three_commands_print_what_is_shown(page, run)
    assert "line 56" in (tmp_path / "gas.svg").read_text()

    (program,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    printed = run(sys.executable, "-c", program, LOSSD_SERVER=address)
    assert printed.splitlines()[-3:] == re.findall(r"  # (.*)", program)


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/bayes.md"]
    + [f"docs/{name}.md" for name in ["migrating", "pytorch", "series", "watch", "written-losses"]]
    + ["docs/filters.md"],
)
def test_a_pages_python_prints_its_comments_with_no_server(page):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    variables = os.environ | {"LOSSD_SERVER": ""}
    command = [sys.executable, "-c", program]
    printed = subprocess.check_output(command, cwd=ROOT, env=variables, text=True)
    assert printed.splitlines() == re.findall(r"  # (.*)", program)
