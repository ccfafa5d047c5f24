"""WfFormat, the JSON in which WfCommons describes a workflow and its run."""
