"""The words for what is assumed of Slurm, and warned of."""

WORDS = {
    "trying-again": "{problem}; trying again",
    "rest-of-line-ignored": "sbatch ignores what follows {words} here",
    "no-shebang": "sbatch refuses a script whose first line does not start with #!",
    "foreign-directive": "sbatch also obeys #PBS and #BSUB lines, which fleetfit does not read",
    "late-directive": "sbatch ignores directives after the first command, on line {line}",
    "malformed-directive": "sbatch ignores a directive that is indented or not in upper case",
    "option-without-value": "--{name} has no value, so it swallows the first word of line {line}",
    "any-partition": "work that names no partition may go on a node of any partition",
    "node-left-out": "{nodes:nodes}: left out as {state}",
    "powered-down": "{nodes:nodes}: powered down, and counted since Slurm starts it on demand",
    "unknown-gpu-type": (
        "{nodes:nodes}: a GPU type that names no known card chooses the node, not among its cards"
    ),
    "gpu-use-unknown": (
        "{nodes:nodes}: it is not said which GPUs are in use, so all were taken to be (`scontrol "
        "-d show nodes` tells)"
    ),
    "gpu-shares-unnamed": (
        "{nodes:nodes}: shares of unnamed GPUs are in use, so all were taken to be (`scontrol -d "
        "show nodes` tells)"
    ),
    "gpu-use-counted": (
        "{nodes:nodes}: it is said how many GPUs are in use but not which, so the first were taken "
        "to be (`scontrol -d show nodes` tells)"
    ),
    "from-variable": "took --{name} from the variable {file}, which beats the script",
    "all-memory": "asks for all of a node's memory: gave each copy a machine to itself",
    "exclusive": "--exclusive takes a whole node, whatever its size: sized on what it states",
    "misspelt-option": (
        "--{option} is no option of sbatch and plays no part in fit; did you mean --{meant}?"
    ),
    "site-option": (
        "--{option} is no option of sbatch and plays no part in fit, so it was taken for a site's "
        "own"
    ),
    "option-not-modelled": "--{option} bears on where the job fits, and is not modelled",
    "whole-cores": (
        "with --{option} each CPU may be a whole core, but a cloud's vCPU is often one thread"
    ),
    "exclusive-scope": (
        "--exclusive={scope} is not modelled: the job was allowed to share its nodes"
    ),
    "partial-constraint": "counted (*) and negated (!) features in --constraint are not modelled",
    "hosts-in-file": "--{option} names a file, which is not read",
    "partial-nodelist": "--nodelist names only some of the job's nodes, which is not modelled",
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
