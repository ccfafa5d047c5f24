"""Compiles the solver's kernel where there is a compiler. Without one, it runs as Python."""

import re
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNEL = Path("src/fleetfit/solver/kernel")
JOINED = Path("build/kernel/fleetfit/solver/kernel/_compiled")
# Fused multiply-add would round differently from Python, and so change answers.
FLAGS = [] if sys.platform == "win32" else ["-O1", "-g0", "-ffp-contract=off"]
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,
    "infer_types": True,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
}


def join_modules() -> str:
    """Write the typed modules as one, since each extension would embed Cython's whole runtime."""
    stems = sorted(types.stem for types in KERNEL.glob("*.pxd"))
    sibling = re.compile(rf"^from fleetfit\.solver\.kernel\.({'|'.join(stems)}) c?import .*", re.M)
    JOINED.parent.mkdir(parents=True, exist_ok=True)
    for suffix in (".pxd", ".py"):
        texts = ((KERNEL / stem).with_suffix(suffix).read_text("utf-8") for stem in stems)
        JOINED.with_suffix(suffix).write_text(sibling.sub("", "\n".join(texts)), "utf-8")
    return str(JOINED.with_suffix(".py"))


[kernel] = cythonize(
    Extension("fleetfit.solver.kernel._compiled", [join_modules()], extra_compile_args=FLAGS),
    compiler_directives=DIRECTIVES,
    include_path=["build/kernel"],  # where Cython looks for the types, by the module's full name
)
kernel.optional = True
setup(ext_modules=[kernel])
