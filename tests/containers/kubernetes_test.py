"""`tools/dev check kubernetes`: real kubelets, containerd and the device plugin."""

import json
import time

import pytest

from tests.containers.cluster import CONTAINERD_FILE, CONTAINERD_SETTINGS, Cluster
from tests.containers.machine import hold
from tests.harness import wait_for

SEATS = 8
MANIFESTS = "/usr/share/npud/kubernetes"
# From a change in npud to the node's status, on a busy host.
SECONDS_TO_FOLLOW = 20


@pytest.fixture(scope="module")
def running_cluster(images):
    with Cluster(images) as cluster:
        cluster.start()
        cluster.nodes = {
            "npu1": cluster.add_node("phoenix", "npu1", SEATS),
            "npu2": cluster.add_node("strix", "npu2", SEATS),
        }
        for node in cluster.nodes.values():
            cluster.await_seats(node, SEATS)
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    print(running_cluster.kubectl("get", "pods,events", "--output=wide").stdout)
    running_cluster.kubectl("delete", "jobs,pods", "--all")


def manifest(cluster, name):
    return cluster.nodes["npu1"].path(f"{MANIFESTS}/{name}").read_text()


def shipped_job(cluster, generation, command):
    """With only what its comment says to change."""
    flags = ["--dry-run=client", "--output=json", "--filename=-"]
    text = manifest(cluster, "job.yaml").replace("npud/npu2", f"npud/{generation}")
    job = json.loads(cluster.kubectl("create", *flags, input=text).stdout)
    pod = job["spec"]["template"]["spec"]
    pod["containers"][0].update(image="localhost/xrt:1", command=command)
    pod["terminationGracePeriodSeconds"] = 0
    return job


def start_pods(cluster, names, generation, command):
    spec = shipped_job(cluster, generation, command)["spec"]["template"]["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec}
    cluster.create(*({**pod, "metadata": {"name": name}} for name in names))


def phase(cluster, name):
    return cluster.get("pod", name)["status"]["phase"]


def await_passing(cluster, name, node):
    wait_for(lambda: phase(cluster, name) in ("Succeeded", "Failed"), f"{name} to end")
    pod, log = cluster.get("pod", name), cluster.kubectl("logs", name).stdout
    assert pod["status"]["phase"] == "Succeeded" and "PASS!" in log, log
    assert pod["spec"]["nodeName"] == node.name


def await_verdict(cluster):
    """Returns how the Job ended, and the node and exit code of each of its pods."""

    def ended():
        conditions = cluster.get("job", "npu-tests")["status"].get("conditions", [])
        return {each["type"] for each in conditions} & {"Complete", "Failed"}

    (verdict,) = wait_for(ended, "the Job")
    pods = cluster.get("pods", "--sort-by=.metadata.creationTimestamp")["items"]
    return verdict, [
        (pod["spec"]["nodeName"], status["state"]["terminated"]["exitCode"])
        for pod in pods
        for status in pod["status"].get("containerStatuses", [])
    ]


def follows(cluster, node, seats):
    began = time.monotonic()
    cluster.await_seats(node, seats)
    assert time.monotonic() - began < SECONDS_TO_FOLLOW


def test_the_shipped_manifests_pass_a_strict_dry_run(cluster):
    def dry_run(text, **options):
        flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        return cluster.kubectl("create", *flags, "--filename=-", input=text, **options)

    job = manifest(cluster, "job.yaml")
    dry_run(job)
    # The chart makes its pods from this part of the values.
    _, key, template = manifest(cluster, "runner-values.yaml").partition("\ntemplate:")
    dry_run(f"apiVersion: v1\nkind: PodTemplate\nmetadata:\n  name: r{key}{template}")
    assert "restricted" in dry_run(job.replace("[ALL]", "[]"), expect=1).stderr
    assert "unknown field" in dry_run(job.replace("limits", "limit"), expect=1).stderr


def test_sixteen_restricted_pods_pass_on_the_right_generation(cluster):
    npu1, npu2 = cluster.nodes.values()
    names = {name: [f"{name}-{n}" for n in range(SEATS)] for name in cluster.nodes}
    with npu1.creating(3 * SEATS), npu2.creating(3 * SEATS):
        # A benchmark on each node keeps the pods waiting, so that they all compete.
        exclusive = ["npuctl", "exec", "--exclusive", "--", "sh", "-c", "echo; cat"]
        benchmarks = [node.start(*exclusive) for node in (npu1, npu2)]
        assert [each.stdout.readline() for each in benchmarks] == ["\n", "\n"]
        for generation in cluster.nodes:
            start_pods(cluster, names[generation], generation, hold(generation, 3, 500))
        for generation, node in cluster.nodes.items():
            wait_for(lambda n=node: len(n.status()["queue"]) == SEATS, "all to queue")
            labels = {waiter["owner"]["label"] for waiter in node.status()["queue"]}
            assert labels == {f"{name} / xrt_hold" for name in names[generation]}
        for benchmark in benchmarks:
            benchmark.communicate()
        for generation, node in cluster.nodes.items():
            for name in names[generation]:
                await_passing(cluster, name, node)


def test_a_drained_node_gets_no_pod_until_it_resumes(cluster):
    node = cluster.nodes["npu1"]
    node.run("npuctl", "drain")
    follows(cluster, node, 0)
    start_pods(cluster, ["late"], "npu1", hold("npu1", 1))
    wait_for(
        lambda: "Insufficient npud/npu1" in json.dumps(cluster.get("pod", "late")),
        "the scheduler to find no seat",
    )
    node.run("npuctl", "resume")
    follows(cluster, node, SEATS)
    await_passing(cluster, "late", node)


@pytest.mark.parametrize("service", ["kubelet", "npud", "plugin"])
def test_pods_and_seats_outlast_a_restart(cluster, service):
    node = cluster.nodes["npu2"]
    firm = ["env", "NPUD_FIRM=1", *hold("npu2", 3, 600_000)]
    start_pods(cluster, ["holder"], "npu2", firm)
    wait_for(lambda: len(node.status()["contexts"]) == 3, "the holder's contexts")
    offers = node.log("plugin").count("offering")
    node.kill_service(service)
    if service == "kubelet":
        wait_for(lambda: "no kubelet" in node.log("plugin").splitlines()[-1], "a line")
    else:
        follows(cluster, node, 0)
    node.start_service(service)
    if service != "npud":
        wait_for(lambda: node.log("plugin").count("offering") > offers, "a new offer")
    if service == "kubelet":
        # Its first report may have no seats, so wait for one that follows npud.
        node.run("npuctl", "drain", "--timeout=1ms", expect=None)
        follows(cluster, node, 0)
        node.run("npuctl", "resume")
    follows(cluster, node, SEATS)
    start_pods(cluster, ["next"], "npu2", hold("npu2", 3))
    await_passing(cluster, "next", node)
    assert phase(cluster, "holder") == "Running"
    wait_for(lambda: len(node.status()["contexts"]) == 3, "only the holder's contexts")


def test_doctor_notices_that_containerd_has_cdi_off(cluster):
    node = cluster.nodes["npu1"]
    assert "containerd" not in node.doctor("cdi")
    default = CONTAINERD_SETTINGS.replace("enable_cdi = true", "")
    with node.changed(CONTAINERD_FILE, default):
        assert "containerd has CDI off" in node.doctor("cdi")


def test_the_job_does_not_repeat_a_test_that_fails(cluster):
    cluster.create(shipped_job(cluster, "npu2", ["sh", "-c", "exit 1"]))
    assert await_verdict(cluster) == ("Failed", [("strix", 1)])


def test_the_job_finishes_on_a_second_node_when_the_first_wedges(cluster):
    first, second = cluster.nodes["npu2"], cluster.add_node("krackan", "npu2", SEATS)
    cluster.await_seats(second, SEATS)
    cluster.kubectl("cordon", second.name)
    first.set(wedged=1)
    job = shipped_job(cluster, "npu2", hold("npu2", 3))
    # So that only the failure policy can give it another pod.
    job["spec"]["backoffLimit"] = 0
    cluster.create(job)
    wait_for(lambda: first.status()["device"]["state"] == "sick", "the verdict")
    cluster.kubectl("uncordon", second.name)
    follows(cluster, first, 0)
    assert await_verdict(cluster) == ("Complete", [(first.name, 74), (second.name, 0)])
    first.set(wedged=0)
    follows(cluster, first, SEATS)
