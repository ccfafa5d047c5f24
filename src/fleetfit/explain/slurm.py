"""The words for what is assumed of Slurm, and warned of."""

WORDS = {
    "trying-again": "{problem}; trying again",
    "rest-of-line-ignored": "sbatch ignores what follows {words} here",
    "no-shebang": "sbatch refuses a script whose first line does not start with #!",
    "directive-ignored": "{problem}",
    "option-without-value": "--{name} has no value, so it swallows the first word of line {line}",
    "any-partition": "work that names no partition may go on a node of any partition",
    "node-remark": "{count:#node} ({listed}): {remark}",
    "from-variable": "took --{name} from the variable {file}, which beats the script",
    "all-memory": "asks for all of a node's memory: gave each copy a machine to itself",
    "exclusive": "--exclusive takes a whole node, whatever its size: sized on what it states",
    "option-not-modelled": "{problem}",
    "gpus-per-task": (
        "sbatch refuses --gpus-per-task without --ntasks or --gpus; sized as one task a node"
    ),
    "other-resources": "resources other than GPUs are not modelled: {listed}",
    "constraint": (
        "--constraint seems to choose the GPU, which only that site's nodes heed; elsewhere, "
        "use --set '{name}.{set_key}={cards}'"
    ),
    "no-copies": "has no copies, so no job was written",
    "memory-of-part-before": "states no memory, so Slurm gives it the --mem of the part before",
    "no-command": "has no command, so the script only asks for resources",
    "gpu-type-name": "assumed that the site's name for the GPU type is {kind}",
    "uneven-gpus": "--gpus disagrees with the other options; took {gpus} on each node",
    "tasks-per-node": (
        "sized each node for {tasks_per_node:#task}, but some versions of Slurm reserve CPUs "
        "for all that --ntasks-per-node allows"
    ),
    "uneven-tasks": "{tasks} tasks do not divide among {nodes} nodes; sized each for the fullest",
    "tasks-per-node-ignored": (
        "Slurm refuses {tasks} tasks on {most:#node} of {most_tasks} each; ignored "
        "--ntasks-per-node"
    ),
    "fewer-nodes": "may have {least} to {most} nodes; assumed {nodes}",
    "one-node": "states no --nodes, so Slurm may spread it; assumed one node",
    "memory-per-absent-gpu": "--mem-per-gpu states no memory, since the script asks for no GPU",
    "gpu-spelling": "sbatch will refuse the GPU type {model:quoted}; this site calls it {meant}",
}
