"""The manual's pages, and the examples on them."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2]
PAGES = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md"), SOURCE / "bench/README.md"]


def examples_on(page, language):
    text = (SOURCE / page).read_text().replace("\\\n", "")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def example(page, part, language="sh"):
    [found] = (text for text in examples_on(page, language) if part in text)
    return found
