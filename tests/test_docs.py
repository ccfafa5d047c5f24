"""The README's examples run, and the manual's links lead somewhere."""

import re

import fleetfit
from tests.manual import PAGES, README, ROOT, check_examples, each_with_examples, shows


@each_with_examples([README])
def test_examples_run_and_print_what_is_shown(page, tmp_path):
    check_examples(page, tmp_path)


def test_shown_output_must_be_whole_lines_in_order():
    output = "one\ntwo\nthree\n"
    assert shows("one\n...\nthree\n", output)
    assert not any(shows(x, output) for x in ("one\nthree\n", "two\n...\none\n", "wo\n", "tw\n"))


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, name, anchor)


def test_the_files_that_the_manual_names_exist():
    for page in PAGES:
        for path in re.findall(r"`((?:src|examples|tests|tools)/[\w./-]*)`", page.read_text()):
            assert (ROOT / path).exists(), (page.name, path)


def test_the_readme_lists_every_page():
    listed = README.read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in listed] == []


def test_every_public_name_exists_and_is_in_the_manual():
    manual = (ROOT / "docs" / "reference" / "library.md").read_text()
    for name in fleetfit.__all__:
        assert callable(getattr(fleetfit, name))
        assert re.search(rf"`{name}[`(]", manual), name
