"""Builds the manual's site with Sphinx: `make docs`.

The pages are plain Markdown, so that they read well in the repository too. What only the site has
is added to them here: the navigation, and the two references that are generated from the source.
"""

import inspect
import re
from collections.abc import Iterator
from typing import Any

project = "leaklab"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_title = "leaklab"
html_show_copyright = False
html_copy_source = False
myst_heading_anchors = 4  # The anchors that GitHub makes, so that a link works in both places.
default_role = "code"  # Docstrings quote names in single backticks.
autodoc_typehints = "description"
autodoc_preserve_defaults = True
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "BaseModel, BaseException",  # Those of our own base classes only.
    "exclude-members": "model_config, model_post_init",
}
smartquotes = False  # It would turn the two hyphens of a flag into a dash.


def navigation(index: str) -> Iterator[str]:
    """Each section of the index page is a group, with the pages that start its table's rows."""
    for section in index.split("\n## ")[1:]:
        pages = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", section, re.MULTILINE)
        entries = "".join(f"{title} <{page}>\n" for title, page in pages)
        yield f"```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n{entries}```"


def commands() -> Iterator[str]:
    from typer.main import get_command

    from leaklab.campaigns.cli import application

    def describe(command: Any, name: str, parent: Any) -> Iterator[str]:
        context = command.context_class(command, parent, name, terminal_width=88)
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
        for child, each in getattr(command, "commands", {}).items():
            if not each.hidden:
                yield from describe(each, child, context)

    return describe(get_command(application()), "leaklab", None)


def functions() -> Iterator[str]:
    import leaklab

    for name in sorted(leaklab.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(leaklab, name)
        kind = "class" if inspect.isclass(member) else "function"
        signature = "()" if hasattr(member, "model_fields") else ""  # Only leaklab makes results.
        yield f"```{{eval-rst}}\n.. auto{kind}:: leaklab.{name}{signature}\n```"


def extend(app: Any, page: str, source: list[str]) -> None:
    generators = {
        "index": lambda: navigation(source[0]),
        "commands": commands,
        "functions": functions,
    }
    if page in generators:
        source[0] = "\n\n".join([source[0], *generators[page]()])


def setup(app: Any) -> None:
    app.connect("source-read", extend)
