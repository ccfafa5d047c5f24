#!/bin/bash
#SBATCH --job-name=serve
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=8:00:00

MODEL=Qwen/Qwen3-32B
srun vllm serve "$MODEL" \
    --tensor-parallel-size 2 --max-model-len 16384
