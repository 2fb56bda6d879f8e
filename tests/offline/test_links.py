"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re
import unittest

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "configs/README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them: a heading that repeats gets -1, -2 and so on."""
    anchors = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose_of(page)):
        words = re.sub(r"\]\([^)]*\)", "", heading).lower()
        name = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        repeats = (f"{name}-{count}" for count in range(1, len(anchors) + 1))
        anchors.add(next(each for each in (name, *repeats) if each not in anchors))
    return anchors


def links_of(page):
    """Each relative link, with the file that it leads to and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        path, _, anchor = link.partition("#")
        if "://" not in link:
            yield link, (page.parent / path).resolve() if path else page, anchor


class Links(unittest.TestCase):
    maxDiff = None

    def test_each_resolves(self):
        broken = [
            f"{page.relative_to(ROOT)}: {link}"
            for page in PAGES
            for link, target, anchor in links_of(page)
            if not target.exists() or (anchor and anchor not in anchors_of(target))
        ]
        self.assertEqual(broken, [])

    def test_the_readme_leads_to_every_page(self):
        readme, *others = PAGES
        self.assertEqual(set(others) - {target for _, target, _ in links_of(readme)}, set())
