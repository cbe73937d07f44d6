"""Kubernetes on private machines, joined by a bridge in the control plane's."""

import contextlib
import json

from tests.containers.machine import CACHE, Machine
from tests.harness import wait_for

SERVER = "10.77.0.1"
NAMESPACE = "ci"
PKI = "/etc/kubernetes"

CONTAINERD_FILE = "/etc/containerd/config.toml"
# The default pause image would be pulled.
CONTAINERD_SETTINGS = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
enable_cdi = true
restrict_oom_score_adj = true
disable_apparmor = true
sandbox_image = "localhost/pause:1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
"""

KUBELET_SETTINGS = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": f"{PKI}/ca.crt"}},
    "cgroupDriver": "cgroupfs",
    "evictionHard": {"memory.available": "10Mi"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "nodeStatusUpdateFrequency": "2s",
    "oomScoreAdj": 0,
    "resolvConf": "",
}


class Cluster(contextlib.AbstractContextManager):
    """Its namespace enforces the `restricted` policy."""

    def __init__(self, images):
        self._stack = contextlib.ExitStack()
        self._shares = {**images, "/kubernetes": CACHE / "kubernetes"}
        self._hosts = 1

    def __exit__(self, *exception):
        self._stack.close()

    def start(self):
        self.control = self._stack.enter_context(Machine("control", True, self._shares))
        self.control.run("ip", "link", "add", "cluster", "up", "type", "bridge")
        self.control.run("ip", "address", "add", f"{SERVER}/24", "dev", "cluster")
        self._start_api_server()
        for name in ("kube-scheduler", "kube-controller-manager"):
            flags = ["--kubeconfig=/root/.kube/config", "--leader-elect=false"]
            if name == "kube-controller-manager":
                flags += [f"--root-ca-file={PKI}/ca.crt"]
            self.control.start_service(name, name, *flags, "--secure-port=0")
        self.kubectl("create", "namespace", NAMESPACE)
        prefix = "pod-security.kubernetes.io"
        policy = [f"{prefix}/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", NAMESPACE, *policy)
        wait_for(lambda: self.get("serviceaccounts")["items"], "the service account")
        return self

    def _start_api_server(self):
        control = self.control
        control.path(PKI).mkdir()
        self._make_key("ca", "/CN=ca", signed=False)
        names = f"subjectAltName=IP:{SERVER}"
        self._make_key("server", "/CN=kube-apiserver", "-addext", names)
        self._give_account(control, "/root/.kube/config", "/O=system:masters/CN=admin")
        control.start_service("etcd", "etcd", "--data-dir=/run/etcd")
        control.start_service(
            "kube-apiserver",
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--bind-address={SERVER}",
            f"--advertise-address={SERVER}",
            "--authorization-mode=Node,RBAC",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-cluster-ip-range=10.78.0.0/24",
            "--service-account-issuer=npud-test",
            f"--client-ca-file={PKI}/ca.crt",
            f"--tls-cert-file={PKI}/server.crt",
            f"--tls-private-key-file={PKI}/server.key",
            f"--kubelet-client-certificate={PKI}/control.crt",
            f"--kubelet-client-key={PKI}/control.key",
            f"--service-account-key-file={PKI}/server.crt",
            f"--service-account-signing-key-file={PKI}/server.key",
        )
        wait_for(lambda: control.succeeds("kubectl", "get", "--raw=/readyz"), "the API")

    def _make_key(self, name, subject, *flags, signed=True):
        if signed:
            flags += ("-CA", f"{PKI}/ca.crt", "-CAkey", f"{PKI}/ca.key")
            flags += ("-addext", "basicConstraints=CA:FALSE")
        self.control.run(
            *("openssl", "req", "-x509", "-noenc", "-subj", subject, *flags),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-keyout", f"{PKI}/{name}.key", "-out", f"{PKI}/{name}.crt"),
        )

    def _give_account(self, machine, path, subject):
        self._make_key(machine.name, subject)
        files = [
            f"{PKI}/ca.crt",
            *(f"{PKI}/{machine.name}.{e}" for e in ("crt", "key")),
        ]
        for file in files:
            machine.write(file, self.control.path(file).read_text())
        entries = {
            "cluster": {
                "server": f"https://{SERVER}:6443",
                "certificate-authority": files[0],
            },
            "user": {"client-certificate": files[1], "client-key": files[2]},
            "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE},
        }
        lists = {f"{k}s": [{"name": "test", k: entry}] for k, entry in entries.items()}
        header = {"apiVersion": "v1", "kind": "Config", "current-context": "test"}
        machine.write(path, header | lists)

    def add_node(self, name, generation, seats):
        """Starts npud, the plugin and then the kubelet, and does not wait for that."""
        node = self._stack.enter_context(Machine(name, True, self._shares))
        self._hosts += 1
        address = f"10.77.0.{self._hosts}"
        self._connect(node, address)
        node.set_up_npud(generation)
        node.install("npud-device-plugin")
        # With no more than its unit leaves it.
        confined = ["setpriv", "--bounding-set=-all", "--groups=npud-users"]
        node.start_service(
            "plugin", *confined, "npud-device-plugin", f"--seats={seats}"
        )
        self._start_containerd(node)
        subject = f"/O=system:nodes/CN=system:node:{name}"
        self._give_account(node, f"{PKI}/kubelet.conf", subject)
        node.write(f"{PKI}/kubelet.json", KUBELET_SETTINGS)
        flags = [f"--kubeconfig={PKI}/kubelet.conf", f"--config={PKI}/kubelet.json"]
        wait_for(lambda: "no kubelet" in node.log("plugin"), "the plugin to wait")
        node.start_service("kubelet", "kubelet", *flags, f"--node-ip={address}")
        return node

    def _connect(self, node, address):
        with open(f"/proc/{node.pid}/ns/net") as network:
            self.control.run(
                *("ip", "link", "add", "name", node.name, "up", "master", "cluster"),
                *("type", "veth", "peer", "name", "eth0"),
                *("netns", f"/proc/self/fd/{network.fileno()}"),
                pass_fds=[network.fileno()],
            )
        node.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
        node.run("ip", "link", "set", "eth0", "up")

    def _start_containerd(self, node):
        addresses = {"type": "host-local", "subnet": f"10.79.{self._hosts}.0/24"}
        plugins = [{"type": "ptp", "ipam": addresses}]
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}
        node.write("/etc/cni/net.d/pods.conflist", network)
        node.write(CONTAINERD_FILE, CONTAINERD_SETTINGS)
        node.start_service("containerd", "containerd")
        wait_for(lambda: node.succeeds("ctr", "version"), "containerd")
        for image in ("pause", "xrt"):
            node.run("ctr", "-n", "k8s.io", "images", "import", f"/images/{image}.tar")

    def kubectl(self, *arguments, **options):
        return self.control.run("kubectl", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json").stdout)

    def create(self, *objects):
        items = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--filename=-", input=json.dumps(items))

    def seats(self, node):
        """What the scheduler may give out there, by resource."""
        nodes = self.get("nodes", f"--field-selector=metadata.name={node.name}")
        return {
            resource: int(count)
            for found in nodes["items"]
            for resource, count in found["status"].get("allocatable", {}).items()
            if resource.startswith("npud/")
        }

    def await_seats(self, node, count):
        wanted = {f"npud/{node.generation}": count}
        wait_for(lambda: self.seats(node) == wanted, f"{wanted} on {node.name}")
        self.kubectl("wait", "--for=condition=Ready", f"node/{node.name}")
