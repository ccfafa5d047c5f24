"""Small Nomad jobs for tests."""

from fleetfit.systems.nomad.read import read
from fleetfit.systems.nomad.render import render
from fleetfit.systems.reader import ReadOptions
from fleetfit.systems.target import RenderNotes, RenderOptions
from fleetfit.text.files import SourceFile


def job(task="", group="", job="", top=""):
    """One group with one task. Each argument is more lines at that level."""
    return (
        f'job "j" {{\n{job}\ngroup "g" {{\n{group}\ntask "t" {{\ndriver = "raw_exec"\n{task}\n'
        f"}}\n}}\n}}\n{top}\n"
    )


def block(head, **attributes):
    lines = "".join(f"{name} = {value}\n" for name, value in attributes.items())
    return f"{head} {{\n{lines}}}\n"


def task(name, hook=None, sidecar=False, **resources):
    lifecycle = block("lifecycle", hook=f'"{hook}"', sidecar=str(sidecar).lower()) if hook else ""
    program = 'driver = "raw_exec"\nconfig { command = "/bin/true" }\n'
    return f'task "{name}" {{\n{program}{lifecycle}{block("resources", **resources)}}}\n'


def workloads(text, **options):
    return read([SourceFile("job.hcl", text)], ReadOptions(**options))


def workload(text, **options):
    (only,) = workloads(text, **options)
    return only


# Each is also given to the real Nomad, in tests/servers/test_nomad.py.
DECLARATIONS = """
variable "n" { default = 4 }
variable "size" {
  type    = number
  default = "12"
}
variable "tags" {
  type    = set(string)
  default = ["b", "a", "b"]
}
variable "sizes" { default = { small = 1, large = 8 } }
locals {
  twice = local.once * 2
  once  = var.n
  rows  = [{ id = 1 }, { id = 2 }]
}
"""
EXPRESSIONS = {
    "1 + 2 * 3": "7",
    "4-1": "3",
    '"4"-1': "3",
    "var.n -1": "3",
    "(2\n  + 3\n  - 1) * -2": "-8",
    "7 / 2": "3.5",
    "-7 % 3": "-1",
    "0.1 + 0.2": "0.3",
    "1e3": "1000",
    '"2" * "3"': "6",
    "var.size == 12": "true",
    '1 == "1"': "false",
    "true == 1": "false",
    "!(1 < 2) || 2 >= 2 && true": "true",
    'var.n > 3 ? "big" : "small"': "big",
    '"true" ? 1 : 2': "1",
    "local.twice": "8",
    "/* why */ 5 # so": "5",
    'var.sizes["large"] + var.sizes.small': "9",
    'join(",", local.rows[*].id)': "1,2",
    "local.rows.1.id": "2",
    'join("", var.tags)': "ab",
    'join(";", [for k, v in var.sizes : "${k}=${v}" if v > 0])': "large=8;small=1",
    "jsonencode({\n  for t in var.tags :\n  upper(t) => t\n})": '{"A":"a","B":"b"}',
    "jsonencode({ for n in [1, 2, 3] : n % 2 => n... })": '{"0":[2],"1":[1,3]}',
    'jsonencode({ "a b" = 1, c : 2, (var.n) = 3, if = 4 })': '{"4":3,"a b":1,"c":2,"if":4}',
    '"a\\tb \\"c\\" \\u00e9 \\\\"': 'a\tb "c" \u00e9 \\',
    '"$${x} %%{y} $$ % $"': "${x} %{y} $$ % $",
    '"${attr.cpu.arch}/${NOMAD_PORT_http}"': "${attr.cpu.arch}/${NOMAD_PORT_http}",
    "node.unique.name": "${node.unique.name}",
    '"<${"}" == "}" ? "${var.n}" : "no"}>"': "<4>",
    '"a ${~ var.n ~} b"': "a4b",
    '"%{ if var.n > 9 }x%{ else }y%{ endif }"': "y",
    '"%{ for i, t in [7, 8] }${i}:${t} %{ endfor }"': "0:7 1:8 ",
    '<<_E\n{ "}" ${var.n} \\n\n  _E': '{ "}" 4 \\n\n',
    "<<-E\n    a\n      b\n    E": "a\n  b\n",
    "<<E\n%{ for t in var.tags ~}\n  ${t}\n%{ endfor ~}\nE": "  a\n  b\n",
    "max([1, 9]...) + min(2, 3) + ceil(1.2) + floor(1.8) + abs(-1)": "15",
    'lookup(var.sizes, "medium", 4) + length(keys(var.sizes))': "6",
    'try(var.sizes.medium, 3) + (can(var.sizes["x"]) ? 10 : 20)': "23",
    'format("%s-%03d-%.2f%%", "a", 7, 1.5)': "a-007-1.50%",
    'element(split(",", "a,b,c"), 4)': "b",
    'join("", concat(range(2), range(5, 2), range(0, 7, 3)))': "01543036",
    'join("", sort(distinct(flatten([["b"], [["a"], "b"]]))))': "ab",
    'join("", setintersection(["a", "b"], ["b", "c"]))': "b",
    'replace(trimspace(lower(" A-B ")), "-", "+")': "a+b",
    'substr("abcdef", -3, 2)': "de",
    "merge(var.sizes, { small = 2 }).small * pow(2, 10)": "2048",
    'jsondecode("{\\"a\\": [5]}").a[0] + parseint("ff", 16)': "260",
    'coalesce(null, "x")': "x",
    "contains(values(var.sizes), 8)": "true",
    'convert("5", number) + 1': "6",
    'convert({ a = "5" }, object({ a = number })).a == 5': "true",
    'join(",", [for p in setproduct(["a", "b"], [1, 2]) : "${p[0]}${p[1]}"])': "a1,a2,b1,b2",
    'join(",", formatlist("%s:%d", "h", [1, 2]))': "h:1,h:2",
    'jsonencode({ 5 = "a", -7 = "b" })': '{"-7":"b","5":"a"}',
    "jsonencode(chunklist([1, 2, 3], 2))": "[[1,2],[3]]",
    "length([for n in [1, 2] : 7 if n > 1])": "1",
}

AWKWARD = (
    *("", " two  spaces ", "a\nb\tc\r", "\"'\\", "$ $$ % %%", "\u00e9\U0001f680\x1b\u2028"),
    *("${HOME}", "$${HOME}", "$$${NOMAD_TASK_NAME}", "${attr.cpu.arch}", "${", "%{ if x }", "%%{"),
)


def rendered(*items, **options):
    notes = RenderNotes()
    return notes.rendering(render(items, RenderOptions(**options), notes))
