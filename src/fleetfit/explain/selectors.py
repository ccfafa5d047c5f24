"""Selectors in plain words, such as `partition gpu or debug`."""

from collections.abc import Callable

from fleetfit.model.selectors import HOSTNAME, Requirement, Selector

_WORDING = {
    "Exists": "{key} set",
    "DoesNotExist": "no {key}",
    "Gt": "{key} over {value}",
    "Lt": "{key} under {value}",
    "regexp": "{key} matching /{value}/",
    "set_contains": "{key} {all}",
    "set_contains_any": "{key} {any}",
    "version": "{key} {value}",
    "semver": "{key} {value}",
}
_WORDING |= {"is_set": _WORDING["Exists"], "is_not_set": _WORDING["DoesNotExist"]}
_SITES = {"slurm": "Slurm", "nomad": "Nomad", "docker": "Swarm", "kubernetes": "Kubernetes"}


def in_words(selector: Selector, name: Callable[[str], str] = str) -> str:
    """Keys stay whole unless `name` shortens them, since --ignore-constraint takes them so."""
    terms = (" and ".join(_rule(rule, name(rule.key)) for rule in term) for term in selector.terms)
    return ", or ".join(terms)


def not_applied(selector: Selector) -> str:
    """The warning for a selector that binds at one kind of site, on machines of another."""
    system = selector.system or ""
    wanted = in_words(
        selector, lambda key: "hostname" if key == HOSTNAME else key.removeprefix(f"{system}/")
    )
    site = _SITES.get(system, system.capitalize())
    return f"asks for {site} nodes with {wanted}; other machines are not held to that"


def _rule(rule: Requirement, key: str) -> str:
    if rule.operator not in _WORDING:
        return str(Requirement(key, rule.operator, rule.values))
    value = rule.values[0] if rule.values else ""
    items = [item.strip() for item in value.split(",")]
    words = {"key": key, "value": value, "all": " and ".join(items), "any": " or ".join(items)}
    return _WORDING[rule.operator].format_map(words)
