"""MkDocs hooks that let the manual link to files of the repository outside `docs/`.

Each such file or folder gets a page in the site. A link to one that does not exist is left as it
is, so that the build fails on it.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
_TOP_PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
_LINK = re.compile(r'(\]\(|<img src=")(?!https?:|#)([^)#"]+)')


def _place_in_site(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    return _TOP_PAGES.get(path, f"source/{path.relative_to(ROOT)}.md".replace("/.", "/dot-"))


def _source_page(path: Path) -> str:
    if path.is_dir():
        names = sorted(child.name for child in path.iterdir() if child.name != "__pycache__")
        body = "\n".join(f"- `{name}`" for name in names)
    else:
        body = f"````{path.suffix.lstrip('.')}\n{path.read_text()}````"
    return f"# `{path.relative_to(ROOT)}`\n\n{body}\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    linked: set[Path] = set()

    def with_site_links(page: Path) -> str:
        def relink(match: re.Match[str]) -> str:
            if not (target := (page.parent / match[2]).resolve()).exists():
                return match[0]
            linked.add(target)
            folder = os.path.dirname(_place_in_site(page)) or "."
            return match[1] + os.path.relpath(_place_in_site(target), folder)

        return _LINK.sub(relink, page.read_text())

    for file in files.documentation_pages():
        file.content_string = with_site_links(Path(config.docs_dir, file.src_uri).resolve())
    pages = {place: with_site_links(path) for path, place in _TOP_PAGES.items()}
    outside = (path for path in linked - _TOP_PAGES.keys() if not path.is_relative_to(DOCS))
    pages |= {_place_in_site(path): _source_page(path) for path in outside}
    for place, text in pages.items():
        files.append(File.generated(config, place, content=text))
    return files
