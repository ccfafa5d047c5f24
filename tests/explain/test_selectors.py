import pytest

from tests.shop import shop, words

SBATCH = "#!/bin/sh\n#SBATCH {}\ntrue\n"
NOMAD = """job "j" {{
  constraint {{
    attribute = "${{meta.rack}}"
    {}
  }}
  group "g" {{
    task "t" {{ driver = "exec" }}
  }}
}}
"""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (SBATCH.format("-p gpu,debug"), "Slurm nodes with partition gpu or debug;"),
        (SBATCH.format("-C ib&ssd"), "Slurm nodes with features ib and ssd;"),
        (SBATCH.format("-C ib|opa"), "Slurm nodes with features ib, or features opa;"),
        (SBATCH.format("-x n1"), "Slurm nodes with hostname!=n1;"),
        (NOMAD.format('regexp = "r{2}"'), "Nomad nodes with meta.rack matching /r{2}/;"),
        (NOMAD.format('operator = "is_set"'), "Nomad nodes with meta.rack set;"),
        (NOMAD.format('operator = "is_not_set"'), "Nomad nodes with no meta.rack;"),
    ],
)
def test_another_sites_selector_is_warned_of_in_plain_words(cli, tmp_path, text, said):
    file = tmp_path / "job"
    file.write_text(text)
    done = cli("pick", file, *shop(tmp_path, [])[1:])
    assert done.status == 0 and said in words(done.err)
