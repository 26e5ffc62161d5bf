"""The manual stays short, its links lead somewhere, and each of its samples has a test."""

import re
import unittest

from support import SOURCE, samples

FOR_USERS = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]
ALL = [*SOURCE.glob("*.md"), *(SOURCE / "docs").rglob("*.md")]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Pages(unittest.TestCase):
    def test_the_pages_for_users_are_short(self):
        self.assertLessEqual(sum(len(page.read_text().split()) for page in FOR_USERS), 16000)

    def test_every_link_leads_somewhere(self):
        broken = []
        for page in ALL:
            for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.relative_to(SOURCE)}: {path}#{anchor}")
        self.assertEqual(broken, [])

    def test_every_sample_for_users_is_taken_by_a_test(self):
        scripts = "".join(path.read_text() for path in (SOURCE / "c_tests").rglob("*.py"))
        taken = re.findall(r"""sample\("(?:\.\./)?(\w+\.md)", (["'])(.+?)\2""", scripts)
        self.assertEqual([
            (page.name, block) for page in FOR_USERS for block in samples(page)
            if not any(name == page.name and words in block for name, _, words in taken)], [])


unittest.main()
