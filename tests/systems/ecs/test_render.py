import json

import pytest

from tests.support import cases


def service(*, gpus=0, replicas=1, limits=None, constraints=(), **reserved):
    if gpus:
        reserved["devices"] = [{"capabilities": ["gpu"], "count": gpus}]
    deploy = {
        "replicas": replicas,
        "resources": {"reservations": reserved, "limits": limits or {}},
        "placement": {"constraints": list(constraints)},
    }
    return {"image": "example/app", "deploy": deploy}


@pytest.fixture
def render(cli, tmp_path):
    def run(*flags, **services):
        path = tmp_path / "compose.yaml"
        path.write_text(json.dumps({"name": "shop", "services": services}))
        return cli("render", path, "--to", "ecs", *flags)

    return run


def properties(outcome, name):
    assert outcome.status == 0, outcome.err
    return outcome.json["Resources"][name]["Properties"]


def fleet(outcome):
    machine = properties(outcome, "LaunchTemplate")["LaunchTemplateData"]["InstanceType"]
    return machine, int(properties(outcome, "AutoscalingGroup")["DesiredCapacity"])


@cases("ecs_task")
def test_case(render, given, expect):
    outcome = render(**given["compose"]["services"])
    if "error" in expect:
        assert outcome.status == 1
        assert "not supported by ECS/Fargate" in " ".join(outcome.err.split())
        return
    task = properties(outcome, "S1TaskDefinition")
    found = {
        "launch_type": properties(outcome, "S1Service")["LaunchType"],
        "cpu": task.get("Cpu"),
        "memory": task.get("Memory"),
    }
    if "gpu" in expect:
        (requirement,) = task["ContainerDefinitions"][0]["ResourceRequirements"]
        found |= {"gpu": requirement["Value"], "machine": fleet(outcome)[0]}
    assert {key: found[key] for key in expect} == expect


def test_without_gpus_there_are_no_machines(render):
    outcome = render(web={"image": "nginx"})
    task = properties(outcome, "WebTaskDefinition")
    assert (task["Family"], task["Cpu"], task["Memory"]) == ("shop-web", "256", "512")
    assert "LaunchTemplate" not in outcome.json["Resources"]
    assert "load balancers" in outcome.err


def test_the_machine_holds_the_limit(render):
    outcome = render("--type", "g4dn.*", llm=service(gpus=1, memory="1g", limits={"memory": "40g"}))
    task = properties(outcome, "LlmTaskDefinition")
    assert (task["Memory"], task["ContainerDefinitions"][0]["MemoryReservation"]) == ("40960", 1024)
    assert fleet(outcome) == ("g4dn.4xlarge", 1)


def test_a_task_never_gets_all_of_a_machines_memory(render):
    outcome = render("--type", "g4dn.*", "--overhead", "none", llm=service(gpus=1, memory="16g"))
    assert fleet(outcome) == ("g4dn.2xlarge", 1)


def test_the_group_holds_every_replica(render):
    services = {"a": service(gpus=2, replicas=21), "b": service(gpus=1, replicas=3)}
    outcome = render("--type", "g4dn.*", idle=service(gpus=1, replicas=0), **services)
    assert fleet(outcome) == ("g4dn.12xlarge", 12)
    assert properties(outcome, "AService")["DesiredCount"] == 21


def test_each_task_needs_a_network_interface(render):
    # Eight cards, but seven interfaces, of which the machine keeps one.
    outcome = render("--type", "g5.48xlarge", llm=service(gpus=1, replicas=7))
    assert fleet(outcome) == ("g5.48xlarge", 2)


def test_a_gpu_task_without_memory_reserves_what_was_assumed(render):
    task = properties(render(llm=service(gpus=1)), "LlmTaskDefinition")
    assert "Memory" not in task
    assert task["ContainerDefinitions"][0]["MemoryReservation"] == 2048


def test_overrides_are_used_and_not_passed_on(render):
    overrides = ["node.machine == g5.12xlarge", "node.ami == ami-0123456789abcdef0"]
    outcome = render(a=service(gpus=1, replicas=4), b=service(gpus=1, constraints=overrides))
    assert fleet(outcome) == ("g5.12xlarge", 2)
    assert "ami-0123456789abcdef0" in str(properties(outcome, "LaunchTemplate"))
    assert "node.machine" not in outcome.out


def test_overrides_are_checked(render):
    def on(machine, gpus=1):
        return service(gpus=gpus, constraints=[f"node.machine == {machine}"])

    assert render(a=on("g4dn.xlarge"), b=on("g5.xlarge")).status == 2
    assert render(a=on("g4dn.xlarge", gpus=2)).status == 1
    unknown = render(a=on("g99.large"))
    assert fleet(unknown) == ("g99.large", 1)
    assert "not checked" in " ".join(unknown.err.split())


def test_names_that_clash_get_their_own_resources(render):
    resources = render(**{"a-b": service(), "a_b": service()}).json["Resources"]
    assert [name for name in resources if name.endswith("Service")] == ["ABService", "AB2Service"]


@pytest.mark.parametrize(("memory", "gib"), [("1g", 60), ("61g", 120), ("121g", 244)])
def test_fargate_reaches_32_cpus(render, memory, gib):
    task = properties(render(s1=service(cpus="17", memory=memory)), "S1TaskDefinition")
    assert (task["Cpu"], task["Memory"]) == ("32768", str(gib * 1024))


def test_gpu_machines_run_amazon_linux_2023(render):
    image = render(s1=service(gpus=1)).json["Parameters"]["GpuImage"]["Default"]
    assert image == "/aws/service/ecs/optimized-ami/amazon-linux-2023/gpu/recommended/image_id"
