"""The manual's links, and the messages that it quotes."""

import re

import pytest
from manual import SOURCE, Manual

PAGES = Manual(SOURCE).pages()


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(SOURCE)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_messages_of_troubleshooting_are_in_the_source():
    files = [*SOURCE.glob("src/**/*.[ch]"), *SOURCE.glob("bindings/**/*.java")]
    source = re.sub(r'"\s*\+?\s*"', "", "".join(path.read_text() for path in files))
    cells = re.findall(r"^\| (`.*?) \|", prose_of(SOURCE / "docs/troubleshooting.md"), re.MULTILINE)
    messages = re.findall(r"`(.*?)`", "".join(cells))
    assert len(messages) > 30
    assert [message for message in messages if message not in source] == []
