"""The words for what is assumed of ECS, and warned of."""

WORDS = {
    "type-not-in-catalog": (
        "{named:quoted} is not in the catalog, so it is not checked for fit, and each copy gets"
        " a machine"
    ),
    "container-size": "the container {name} states no {key}; assumed none, as ECS does",
    "resource-not-counted": "the resource {kind:quoted} is not counted",
    "gpu-sharing": "sharing is not modelled: the container gets a whole GPU",
    "host-device": "the host device {path} is not counted",
    "misspelt-key": "{key:quoted} is not known here, and is ignored; did you mean {meant}?",
    "placeholder-settings": "a placeholder stands for settings, which are not read",
    "placeholder": "{key} is a placeholder, and is not checked",
    "not-in-template": "load balancers, volumes and secrets are not in the template",
    "task-without-service": "a task gets a definition and no service; start it with run-task",
    "no-effect-on-fargate": "node.machine and node.ami have no effect on Fargate",
    "fargate-size": "states no {missing}; Fargate gives {units} units and {mib} MiB",
    "one-copy": "an ECS task definition is one copy, unless --set 'NAME.count=N' gives more",
    "fargate-prices": "a Fargate task is sized for machines; Fargate's own prices are not used",
    "containers-only": "only containers are listed; assumed no larger size for the task",
    "constraint-not-modelled": "a placement constraint is not checked: {problem}",
    "interfaces": "each awsvpc task takes a network interface; these are not counted",
    "port-not-number": "{key} is not a number, and is not checked",
}
