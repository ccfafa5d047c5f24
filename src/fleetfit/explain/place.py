"""The words for why `place` leaves a copy over."""

WORDS = {
    "other-type": "not the type of node that the rest of its job is on",
    "no-nodes": "there are no nodes",
    "other-causes": "other causes",
    "causes": "{headline}: {causes:clauses}",
    "cause": "{count:#node}: {why}",
    "no-devices-match": "no devices match request",
    "plain-causes": "{headline} ({causes:clauses})",
    "plain-cause": "on {nodes:list}: {why}",
    "plain-no-devices-match": "no node has the devices that it needs free",
    "plain-no-devices": "no node that it may run on has a device of the kind that it needs",
    "plain-daemon-without-room": "it must run on {nodes:some}, where there is no room for it",
    "no-room": "no node has room",
    "no-match": "no node matches",
    "daemon-too-big": "too small for the daemon {daemons:list}",
    "at-most": "at most {why}",
    "would-queue": "{why} (some copies fit, so a scheduler would queue these)",
    "together": "{why} (for {name} together, as they share a card)",
    "gang": "room for part of a job, whose {gang:,} copies must start together",
    "uniform-gang": (
        "room for part of a job, whose {gang:,} copies must start together on one type of node "
        "(--set '{name}.uniform=false' allows a mix)"
    ),
    "daemon-without-room": "no room on {count:#node} that it must run on",
    "other-cards": "names device {named:list}, and was given {given:list}; change its device_ids",
    "too-many": (
        "more than {most:,} copies fit, which is too many to list one by one; `fleetfit plan "
        "--nodes` counts them instead"
    ),
}
