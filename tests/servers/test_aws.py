"""The CloudFormation that we write, against cfn-lint and moto."""

import json
import os
import re
import subprocess

import httpx
import pytest

PROJECT = """
name: {name}
services:
  web:
    image: nginx
    command: [sh, -c, 'echo "$${{HOME}}"  two']
    environment: {{MODE: "no", EMPTY: ""}}
    platform: linux/arm64
    deploy: {{replicas: 3, resources: {{limits: {{cpus: "1.02", memory: 3g}}}}}}
  llm_server:
    image: example/llm
    deploy:
      replicas: 3
      resources:
        reservations: {{cpus: "2", memory: 8g{gpu}}}
"""
GPU = ", devices: [{capabilities: [gpu], count: 1}]"


def aws(service, *, target=None, path="", **fields):
    """One call to moto, which takes the service's name from the signature's scope."""
    scope = f"dummy/20260101/us-east-1/{service}/aws4_request"
    headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, Signature=0"}
    body = {"json" if path else "data": fields}
    if target:
        headers["X-Amz-Target"] = f"AmazonEC2ContainerServiceV20141113.{target}"
        headers["Content-Type"] = "application/x-amz-json-1.1"
        body = {"content": json.dumps(fields)}
    address = os.environ["AWS_ENDPOINT_URL"] + path
    response = httpx.post(address, headers=headers, timeout=80, trust_env=False, **body)
    assert response.status_code == 200, response.text
    return response


def tag(response, name):
    return re.search(rf"<{name}>([^<]*)<", response.text)[1]


@pytest.fixture
def template(rig, cli, tmp_path):
    rig("aws")

    def render(name, gpu):
        (tmp_path / "compose.yaml").write_text(PROJECT.format(name=name, gpu=gpu))
        outcome = cli("render", tmp_path / "compose.yaml", "--to", "ecs")
        assert outcome.status == 0, outcome.err
        path = tmp_path / f"{name}.json"
        path.write_text(outcome.out)
        return path

    return render


OWN_FILE = """
defaults: {image: example/app}
workloads:
  - {name: 1st task, cpus: 16, memory: 100GiB, disk: 150GiB}
  - {name: tiny, kind: service, gpus: 1, cpus: 0.01, memory: 1MiB, disk: 40GiB, spread: true}
  - {name: idle, kind: service, gpus: 1, count: 0}
"""


def test_cfn_lint_passes(template, cli, tmp_path):
    paths = [template("fargate", ""), template("mixed", GPU)]
    (tmp_path / "own.yaml").write_text(OWN_FILE)
    for skipped in ("idle", "tiny", "[it]*"):
        outcome = cli("render", tmp_path / "own.yaml", "--to", "ecs", "--skip", skipped)
        paths.append(tmp_path / f"own{len(paths)}.json")
        paths[-1].write_text(json.dumps(outcome.json))
    done = subprocess.run(["cfn-lint", *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def create_stack(name, body):
    values = {
        "Subnets": tag(aws("ec2", Action="DescribeSubnets"), "subnetId"),
        "SecurityGroups": tag(aws("ec2", Action="DescribeSecurityGroups"), "groupId"),
    }
    fields = {"Capabilities.member.1": "CAPABILITY_IAM"}
    for n, (key, value) in enumerate(values.items(), start=1):
        fields[f"Parameters.member.{n}.ParameterKey"] = key
        fields[f"Parameters.member.{n}.ParameterValue"] = value
    aws("cloudformation", Action="CreateStack", StackName=name, TemplateBody=body, **fields)

    stack = aws("cloudformation", Action="DescribeStacks", StackName=name)
    assert tag(stack, "StackStatus") == "CREATE_COMPLETE"


def test_moto_creates_the_stack(template):
    create_stack("shop", template("shop", GPU).read_text())
    assert tag(aws("autoscaling", Action="DescribeAutoScalingGroups"), "DesiredCapacity") == "3"
    assert tag(aws("ec2", Action="DescribeInstances"), "instanceType") == "g4dn.xlarge"
    assert len(aws("ecs", target="ListServices", cluster="shop").json()["serviceArns"]) == 2


BATCH = """
workloads:
  - {name: "prepare ${x}", count: 20, cpus: 2, memory: 3GiB, disk: 50GiB, duration: 10m}
  - {name: train, count: 2, gpus: 1, duration: 20m, after: ["prepare ${x}"], preemptible: true}
"""
BATCH_TYPES = """name,cpus,memory,gpus,gpu_model,gpu_memory,price,spot_price
c5.xlarge,4,8GiB,0,,,0.17,
g4dn.xlarge,4,16GiB,1,T4,16GiB,0.526,0.2
"""


def test_a_schedules_pool_passes_cfn_lint_and_moto_creates_it(rig, cli, tmp_path):
    rig("aws")
    work, types, path = (tmp_path / name for name in ("work.yaml", "types.csv", "pool.json"))
    work.write_text(BATCH)
    types.write_text(BATCH_TYPES)
    out = cli("schedule", work, "--catalog", types, "--to", "aws-batch", "--json").json
    path.write_text(out["configuration"])
    done = subprocess.run(["cfn-lint", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    create_stack("pool", out["configuration"])
    found = aws("batch", path="/v1/describecomputeenvironments").json()["computeEnvironments"]
    made = [environment["computeResources"] for environment in found]
    assert sorted((one["instanceTypes"], one["type"], one["maxvCpus"]) for one in made) == [
        ([one["name"]], "SPOT" if one["spot"] else "EC2", one["max_machines"] * 4)
        for one in out["pool"]["types"]
    ]
    assert len(aws("batch", path="/v1/describejobqueues").json()["jobQueues"]) == 2
