"""The examples of the reference pages run. They need no server, but would slow `make test`."""

from tests.manual import GUIDES, PAGES, check_examples, each_with_examples


@each_with_examples(page for page in PAGES if page not in GUIDES)
def test_examples_run_and_print_what_is_shown(page, tmp_path):
    check_examples(page, tmp_path)
