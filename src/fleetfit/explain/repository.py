"""The words for what reading charts, overlays and GitOps objects assumes and warns of."""

WORDS = {
    "default-values": "rendered with its default values, and not with {files:some} (--values)",
    "values-idle": "--values changes nothing: it goes to charts, and none is rendered directly",
    "not-listed": "left out {paths:some}, which no kustomization above lists",
    "own-source": "{origin} is taken to be this repository, as its files are now",
}
