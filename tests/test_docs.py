"""The docs name what the code offers, and their samples are valid."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import typer.main

from twintide.cli.main import app
from twintide.core.compiler.project import compile_project
from twintide.core.project.folder import open_project
from twintide.core.project.spec import Spec

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def samples(language: str) -> list[str]:
    pages = (ROOT / "README.md", ROOT / "docs/project.md")
    return [text for page in pages for text in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())]


def commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        yield from commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def test_every_command_and_option_is_documented() -> None:
    page = (ROOT / "docs/commands.md").read_text()
    offered = dict(commands(typer.main.get_command(app)))
    assert set(re.findall(r"(?m)^\| `((?:stack )?[a-z-]+)[^|]*` \|", page)) >= offered.keys()
    options = {name for each in offered.values() for param in each.params for name in param.opts if name[:2] == "--"}
    assert set(re.findall(r"--[a-z][a-z-]*", page)) - {"--help"} == options


def test_every_key_of_the_project_file_is_documented() -> None:
    schema = Spec.model_json_schema()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("project.md", "collectors.md"))
    assert keys <= set(re.findall(r"`(\w+)`", pages))


@pytest.mark.parametrize("sql", samples("sql"), ids=range(len(samples("sql"))))
def test_the_sample_project_accepts_each_sample_view(tmp_path: Path, sql: str) -> None:
    (spec,) = samples("yaml")
    files = {
        "twintide.yaml": spec,
        "ref/countries.csv": "country,region\nSG,Asia\n",
        "views/daily_sales.sql": samples("sql")[0],
        "views/sample.sql": sql,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert "sample" in compile_project(open_project(tmp_path, "prod")).definitions.views


def test_the_readme_shows_the_view_that_init_writes() -> None:
    assert samples("sql")[0] == (ROOT / "examples/starter/views/daily_sales.sql").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page: Path) -> None:
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert re.search(rf"(?im)^#+ {anchor.replace('-', '[ -]')}$", target.read_text())
