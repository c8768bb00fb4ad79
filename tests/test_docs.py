"""The Python examples in the docs run as they stand, and the names that the docs cite exist."""

import re
import shlex
from pathlib import Path

import pytest

import hdm
from hdm.cli.parser import build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    exec(compile("\n".join(examples), page.name, "exec"), {"__name__": __name__})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_cited_tests_exist(page):
    text, tests = (
        page.read_text("utf-8"),
        "".join(file.read_text("utf-8") for file in (ROOT / "tests").rglob("test_*.py")),
    )
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_in_the_examples_parse(page):
    lines = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for command in re.findall(r"(?<![\w./])hdm ([a-z][^&|#\n]*)", lines):
        assert build_parser().parse_args(shlex.split(command)).command == command.split()[0]


def test_the_reference_has_every_export_and_option():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    kinds = [getattr(hdm, name) for name in hdm.__all__ if hasattr(getattr(hdm, name), "fit")]
    assert [
        name
        for name in (*hdm.__all__, *(option for kind in kinds for option in kind().get_params()))
        if not re.search(f"`{name}[`(]", reference)
    ] == []
    assert all(getattr(hdm, name).__doc__ for name in hdm.__all__)
