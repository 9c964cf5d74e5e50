"""A manual's pages, and the examples on them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Manual:
    """Its root is the source tree, or what a release froze in tests/releases."""

    root: Path
    former_names: Mapping[str, str] = field(default_factory=dict)  # Of today's pages.

    def pages(self) -> list[Path]:
        patterns = ("*.md", "docs/**/*.md", "bench/*.md")
        return [page for pattern in patterns for page in sorted(self.root.glob(pattern))]

    def examples_on(self, page: str | Path, language: str) -> list[str]:
        text = (self.root / self.former_names.get(str(page), page)).read_text().replace("\\\n", "")
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)

    def example(self, page: str, part: str, language: str = "sh") -> str:
        [found] = (text for text in self.examples_on(page, language) if part in text)
        return found
