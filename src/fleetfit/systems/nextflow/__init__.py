"""Nextflow: the trace of a run."""
