"""MkDocs hooks, which add the README, the changelog, and the references of the API and the commands."""

import posixpath
import re
from pathlib import Path

import typer.main
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from luxfix.cli import JOBS, app

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"(?P<label>!?\[(?P<text>[^\]]*)\])\((?P<path>[^):#\s]+)(?P<anchor>#[^)]*)?\)")
NAMES_CELL = re.compile(r"^\| `[^|]*", re.MULTILINE)
NAME = re.compile(r"`([\w.]+)`")


def on_config(config: MkDocsConfig) -> None:
    """List the API's pages in the navigation, after their index."""
    reference = next(entry["Reference"] for entry in config.nav or () if "Reference" in entry)
    api = next(entry["Python API"] for entry in reference if "Python API" in entry)
    api += [api_page_name(title) for title in api_sections()]


@event_priority(50)  # before the theme's plugins look at the files
def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {name: (ROOT / source).read_text("utf-8") for source, name in ROOT_PAGES.items()}
    pages |= {api_page_name(title): api_page(title, names) for title, names in api_sections().items()}
    pages["commands.md"] = commands_page()
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Turn links that work in the repository into links that work on the site."""
    folder = "" if page.file.src_uri in ROOT_PAGES.values() else "docs"
    if page.file.src_uri == "api.md":
        markdown = NAMES_CELL.sub(lambda cell: NAME.sub(api_link, cell[0]), markdown)
    return LINK.sub(lambda link: site_link(link, folder), markdown)


def site_link(link: re.Match[str], folder: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, link["path"]))
    if path in ROOT_PAGES or path.startswith("docs/"):
        return f"{link['label']}({ROOT_PAGES.get(path, path.removeprefix('docs/'))}{link['anchor'] or ''})"
    # The site has no source files. A link to a missing file goes on to MkDocs, which reports it.
    return link["text"] if (ROOT / path).exists() else f"{link['label']}(../{path})"


def api_sections() -> dict[str, list[str]]:
    """The names in the first column of each table of api.md, by the third-level heading above it."""
    parts = re.split(r"^### (.*)$", (ROOT / "docs/api.md").read_text("utf-8"), flags=re.MULTILINE)
    return {
        title: [full_name(name) for cell in NAMES_CELL.findall(table) for name in NAME.findall(cell)]
        for title, table in zip(parts[1::2], parts[2::2], strict=True)
    }


def full_name(name: str) -> str:
    return name if name.startswith("luxfix.") else f"luxfix.{name}"


def api_link(name: re.Match[str]) -> str:
    return f"[{name[0]}][{full_name(name[1])}]"


def api_page_name(title: str) -> str:
    return f"api-{re.sub('[^a-z]+', '-', title.lower())}.md"


def api_page(title: str, names: list[str]) -> str:
    introduction = "The examples use the names from the [first example](api.md) of the API."
    return "\n\n".join([f"# {title}", introduction, *(f"::: {name}" for name in names)])


def commands_page() -> str:
    """Each command's own help, by job."""
    group = typer.main.get_command(app)
    root = group.context_class(group, info_name="luxfix", terminal_width=100, **group.context_settings)
    parts = ["# Commands", "`luxfix COMMAND --help` prints the same text. Bad input exits with status 2."]
    for job, names in JOBS.items():
        parts.append(f"## {job}")
        for name in names:
            command = group.commands[name]
            text = command.get_help(command.context_class(command, parent=root, info_name=name))
            parts += [f"### luxfix {name}", f"```text\n{text}\n```"]
    return "\n\n".join(parts)
