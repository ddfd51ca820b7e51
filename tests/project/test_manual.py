import re

from harness import api
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE_FOLDERS = ("harness", "sim", "benchmarks", "scripts", "examples", "boards", "tests")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    return [each for each in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in each]


def resolves(link, folder, page=None):
    name, _, anchor = link.partition("#")
    target = folder / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_and_anchor_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    assert [
        (page.name, link) for page, link in found if not resolves(link, page.parent, page)
    ] == []


def test_every_page_that_the_source_names_exists():
    named = {
        link
        for folder in SOURCE_FOLDERS
        for path in (ROOT / folder).rglob("*.*")
        if path.is_file() and path.suffix != ".pyc"
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text("latin-1"))
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def test_the_api_page_names_every_public_name():
    page = prose(ROOT / "docs" / "api.md")
    assert [name for name in api.__all__ if f"`{name}" not in page] == []
