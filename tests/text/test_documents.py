import json

import pytest

from fleetfit.text.documents import MAX_DEPTH, load_documents
from tests.systems.inputs import refusal


def plain(node):
    if isinstance(node.value, dict):
        return {key: plain(child) for key, child in node.value.items()}
    return [plain(item) for item in node] if isinstance(node.value, list) else node.value


def load(text):
    (document,) = load_documents(text, "f")
    return document


def test_scalars_stay_as_written():
    written = ["no", "22:22", "1e3", "0.10", "010", "=", "2001-01-01", "0x1F"]
    assert plain(load("".join(f"- {text}\n" for text in written))) == written
    assert plain(load("{on: ~, a: , b: 'null', c: !!str null, null: NULL}")) == {
        "on": None,
        "a": None,
        "b": "null",
        "c": "null",
        "null": None,
    }


@pytest.mark.parametrize("style", [{}, {"indent": "\t"}, {"ensure_ascii": False}])
def test_json_is_read_as_json_reads_it(style):
    texts = [
        "😀",
        "\\ud83d\\ude00",
        'é "/" \\',
        "a\nb\t",
        "# : ",
        "\x7f\x85\x9f \u2028 x",
        "\uffff",
    ]
    data = {"texts": texts, "none": None, "": [], "k": {}}
    assert plain(load(json.dumps(data, **style))) == data


def test_json_values_may_follow_one_another_as_jq_prints_them():
    documents = load_documents('{"a": "}{"}\n{\n"a": 2}\n\n{"a": 3}\n', "f")
    assert [(d["a"].value, d["a"].line) for d in documents] == [("}{", 1), ("2", 3), ("3", 5)]


def test_lines_are_those_of_keys_and_empty_documents_are_dropped():
    first, second = load_documents("---\n---\na:\n  b:\n    - x\n--- # c\n...\n---\nc: 1\n", "f")
    assert [first["a"].line, first["a"]["b"].line, second["c"].line] == [3, 4, 9]
    assert str(first["a"]["gone"]["too"].source) == "f:3"


def test_merges_are_shallow_and_the_earlier_alias_wins():
    text = "a: &a {x: 1, m: {p: 1}}\nb: &b {x: 2, y: 2}\nc: {m: {}, <<: [*a, *b], '<<': q}"
    assert plain(load(text)["c"]) == {"x": "1", "y": "2", "m": {}, "<<": "q"}


def test_a_key_may_be_said_again_only_with_the_same_value():
    assert plain(load("a: 1\na: 1")) == {"a": "1"}
    assert refusal(load, "a: 1\na: 2") == "f:2: a: this key is already set on line 1"


def test_a_tag_builds_nothing():
    node = load("!!python/object/apply:builtins.len [abc]")
    assert plain(node) == ["abc"]


def chain(link, length):
    return "a0: &a0 {k: x}\n" + "".join(
        f"a{n}: &a{n} {link.replace('*', f'*a{n - 1}')}\n" for n in range(1, length)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("[" * 1_000_000, "f:1: nested more than 100", id="brackets"),
        pytest.param('{"a":' * 100_000, "f:1: nested more than 100", id="braces"),
        pytest.param("- " * 100_000, "f:1: nested more than 100", id="dashes"),
        pytest.param(chain("[*]", 200), "f:100: nested more than 100", id="deep aliases"),
        pytest.param(chain("[*, *, *, *]", 30), "more than 1,000,000 values", id="wide aliases"),
        pytest.param(chain("{<<: [*, *, *]}", 30), "more than 1,000,000 values", id="merges"),
        pytest.param(
            f"a: &a {'x' * 100_000}\nb: [{'*a,' * 10_000}]", "more than 1,000,000", id="long text"
        ),
        ("a: &a [*a]", "f:1: the alias '*a' is a cycle"),
        ("a: 1\nb: *c", "f:2: this alias has no anchor"),
        ("a: {<<: 1}", "f:1: <<: expected a mapping"),
        ("a: {{ b }}", "render it first"),
        ("a:\n\tb: 1", "f:2: not valid YAML or JSON: a tab indents this line; use spaces"),
        ("```yaml\na: 1\n```", "f:1: not valid YAML or JSON: this line is a Markdown fence"),
        ("a:\xa01\nb: 2", "f:1: not valid YAML or JSON: this line has a no-break space"),
        ("a:\n\xa0\xa0b: 2", "f:2: this line has a no-break space"),
        ('{\n// why\n"a": 1}', "f:2: not valid YAML or JSON: JSON has no comments"),
        ("a: 1\nb: \x01", "f:2: not valid YAML or JSON: it holds a control character"),
        ('{"a": 1\n "b": 2}', "f:2: not valid YAML or JSON"),
    ],
)
def test_what_is_broken_or_past_a_limit_is_refused_with_its_line(text, cause):
    assert cause in refusal(load, text)


def test_the_deepest_nesting_that_is_allowed():
    assert load("[" * MAX_DEPTH + "]" * MAX_DEPTH)


def test_no_message_about_shape_holds_the_value():
    node = load("a: hunter2")["a"]
    assert "hunter2" not in refusal(node.mapping) + refusal(list, node) + repr(node)
