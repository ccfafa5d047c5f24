# A sequencing pipeline: fleetfit schedule examples/pipeline.yaml
workloads:
  - {name: index, cpus: 8, memory: 48GiB, duration: 12m}
  - {name: trim, count: 96, cpus: 2, memory: 3GiB, duration: 6m}
  - {name: align, count: 96, cpus: 8, memory: 30GiB, duration: 25m, after: [index, trim]}
  - {name: call, count: 24, cpus: 4, memory: 14GiB, duration: 9m, after: [align]}
  - {name: report, cpus: 1, memory: 2GiB, duration: 3m, after: [call]}
