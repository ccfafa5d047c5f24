"""Charts, overlays and GitOps objects: what a repository deploys, as plain Kubernetes objects."""
