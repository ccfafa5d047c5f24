"""A regular package, since gpuhunt installs one named `tests` that would hide this folder."""
