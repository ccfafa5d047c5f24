# Six trials, and a report that starts once they have all succeeded.
workloads:
  - name: train
    matrix: {LR: [0.1, 0.01, 0.001], SEED: [1, 2]}
    cpus: 0.5
    memory: 256MiB
    command: [sh, -c, 'echo "rate $LR, seed $SEED" | tee scores/{LR}-{SEED}.txt']
    outputs: ["scores/{LR}-{SEED}.txt"]
  - name: report
    after: train
    cpus: 0.5
    memory: 256MiB
    inputs: [scores]
    steps:
      - {command: [sh, -c, "cat scores/*.txt"], stdout: report.txt}
      - sort -o report.txt report.txt
    outputs: [report.txt]
