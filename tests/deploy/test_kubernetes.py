"""The Kubernetes manifests, against the API's schemas and against the daemon."""

import copy

import pytest
from deployment import DEPLOY, IMAGE_CONFIG, load_yaml, port_of
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import rpc
from support.daemon import PATIENCE

MANIFESTS = {path.stem: load_yaml(path) for path in sorted(DEPLOY.glob("kubernetes/*"))}
POD = MANIFESTS["daemonset"]["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}


@pytest.fixture(scope="module")
def schemas():
    return pytest.importorskip("kubernetes_validate")


# gRPC probes are stable since 1.27.
@pytest.mark.parametrize("version", ["1.27", "1.37"])
@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_the_schema(schemas, name, version):
    assert schemas.validate(MANIFESTS[name], version, strict=True) == version


def test_the_schema_notices_a_misspelt_field(schemas):
    spoilt = copy.deepcopy(MANIFESTS["daemonset"])
    spoilt["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]["gprc"] = {"port": 1}
    with pytest.raises(schemas.ValidationError, match="gprc"):
        schemas.validate(spoilt, "1.37", strict=True)


@pytest.fixture
def env(tmp_path):
    """The container's variables, with its Secret in a folder here."""
    (mount,), (volume,) = CONTAINER["volumeMounts"], POD["spec"]["volumes"]
    assert (mount["name"], volume["secret"]) == (volume["name"], {"secretName": "powderd"})
    (tmp_path / "tokens").write_text("s3cret\n")
    return {
        variable["name"]: variable["value"].replace(mount["mountPath"], str(tmp_path))
        for variable in CONTAINER["env"]
    }


def test_the_pod_insists_on_its_gpus_and_on_tokens_and_listens_on_its_ports(options_from, env):
    options = options_from("--config", IMAGE_CONFIG, env=env)
    assert (options["allow_insecure"], bool(options["token_file"])) == (False, True)
    assert options["devices"] == "cuda"
    assert CONTAINER["resources"]["limits"]["nvidia.com/gpu"] >= 1
    assert options["listen"] == [f"0.0.0.0:{PORTS['grpc']}"]
    assert port_of(options["metrics_listen"]) == PORTS["metrics"]


def test_the_service_and_the_policy_find_the_pods_and_their_ports():
    daemonset, service, policy = (
        MANIFESTS[name]["spec"] for name in ("daemonset", "service", "networkpolicy")
    )
    labels = POD["metadata"]["labels"]
    assert daemonset["selector"]["matchLabels"] == service["selector"] == labels
    assert policy["podSelector"]["matchLabels"] == labels
    # A headless service maps no ports.
    assert service["clusterIP"] == "None"
    assert {port["targetPort"]: port["port"] for port in service["ports"]} == PORTS
    assert {port["port"] for rule in policy["ingress"] for port in rule["ports"]} == set(PORTS)


@pytest.mark.parametrize("kind", ["startupProbe", "readinessProbe", "livenessProbe"])
def test_a_daemon_passes_the_probe(kind, start_daemon, env):
    probe = CONTAINER[kind]["grpc"]
    assert probe["port"] == PORTS["grpc"]
    with rpc.connect(start_daemon("cpu", env=env)) as channel:
        request = health_pb2.HealthCheckRequest(service=probe.get("service", ""))
        reply = health_pb2_grpc.HealthStub(channel).Check(request, PATIENCE)
    assert reply.status == health_pb2.HealthCheckResponse.SERVING
