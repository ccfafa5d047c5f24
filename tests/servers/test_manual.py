"""The examples of the manual run. They need no server, but would slow `make test`."""

from tests.manual import PAGES, README, check_examples, each_with_examples


@each_with_examples(page for page in PAGES if page != README)
def test_examples_run_and_print_what_is_shown(page, tmp_path):
    check_examples(page, tmp_path)
