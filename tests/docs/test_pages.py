import re
import shlex

from typer.main import get_command

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.market.card import Card
from aqua_kit.runtime.params import Params
from docs.reference import pages
from tests.docs.pages import MANUAL, PAGES, each, tokens
from tests.studies import ROOT

each_page = each(PAGES)


def code(page):
    """Each span, and each line of a block."""
    return [line for it in tokens(page) if it.type in ("code_inline", "fence") for line in it.content.splitlines()]


def links(page):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    found = tokens(page)
    titles = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run `python -m docs.reference`."


def test_the_readme_links_to_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_every_command_is_listed():
    listed = " ".join(code(ROOT / "docs/reference/commands.md"))
    assert [name for name in get_command(app).commands if f"aqua-kit {name}" not in listed] == []


@each([*PAGES, ROOT / "CHANGELOG.md"])
def test_links_and_anchors_exist(page):
    within = ROOT / "docs" if page in MANUAL else ROOT  # the site holds docs/ alone

    def exists(link):
        name, _, anchor = link.partition("#")
        target = (page.parent / name if name else page).resolve()
        return target.exists() and target.is_relative_to(within) and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not exists(link)] == []


@each_page
def test_named_modules_exist(page):
    text = "\n".join(code(page))
    packages = "|".join(path.parent.name for path in ROOT.glob("aqua_kit/*/__init__.py"))
    paths = re.findall(r"(?<![\w/])(?:aqua_kit|benchmarks|tests)/[\w/.]*", text)
    inner = re.findall(rf"(?m)^(?:{packages})/[\w/]+(?:\.py|\.yaml|/)$", text)
    paths += [f"aqua_kit/{it}" for it in inner if not (ROOT / it).exists()]  # a study has a plugins/ too
    modules = [it.replace(".", "/") for it in re.findall(r"python -m ((?:benchmarks|docs)[\w.]+)", text)]
    paths += [f"{it}.py" if (ROOT / f"{it}.py").exists() else f"{it}/__main__.py" for it in modules]
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_commands_and_their_flags_exist(page):
    for line in re.findall(r"(?m)(?:^|&& )aqua-kit (.*?)\\?$", "\n".join(code(page))):
        command, words = get_command(app), [word.strip("[].") for word in shlex.split(line, comments=True)]
        while words and hasattr(command, "commands"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags, line


@each_page
def test_named_keys_exist(page):
    def exists(key):
        block, *parts = key.split(".")
        model = Card if block == "data" else Params.model_fields[block].annotation
        while parts and hasattr(model, "model_fields"):
            if parts[0] not in model.model_fields:
                return False
            model = model.model_fields[parts.pop(0)].annotation
        return True

    blocks = "|".join(["data", *Params.model_fields])
    keys = re.findall(rf"(?<![\w/.])(?:{blocks})(?:\.[a-z_]+)+", "\n".join(code(page)))
    assert [key for key in keys if not (key.endswith((".html", ".ipynb", ".dvc")) or exists(key))] == []


@each_page
def test_named_python_names_exist(page):
    owners = {"aq": aq.__all__, "study": [*dir(aq.Study), "folder"]}
    named = re.findall(r"(?<![\w/.-])(aq|study)\.(\w+)", "\n".join(code(page)))
    assert [f"{owner}.{name}" for owner, name in named if name not in owners[owner]] == []
