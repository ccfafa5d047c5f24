"""Prometheus: measured use from the metrics of cAdvisor and kube-state-metrics."""
