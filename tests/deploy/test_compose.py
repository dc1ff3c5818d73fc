"""The compose files, as `docker compose config` reads them. That command needs no engine."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from deployment import DEPLOY, IMAGE_CONFIG, dockerfile, load_yaml, output_of, port_of, run

from support.bridge import GENERIC_PONI, Detector, Process
from support.dectris import Version1

PASSWORD = {"GRAFANA_PASSWORD": "chosen"}
BASE = ["-f", DEPLOY / "compose.yaml"]
GPU = [*BASE, "-f", DEPLOY / "compose.gpu.yaml"]
DEMO = ["--profile", "demo"]


@pytest.fixture(scope="module")
def compose(tool):
    """Runs `config`, deaf to the developer's own variables and deploy/.env."""
    has_plugin = shutil.which("docker") and run("docker", "compose", "version").returncode == 0
    program = ["docker", "compose"] if has_plugin else [tool("docker-compose")]
    kept = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}

    def config(*flags, env):
        command = [*program, "--env-file", os.devnull, *flags, "config", "--format", "json"]
        return run(*command, env={**kept, **env})

    return config


@pytest.fixture(scope="module")
def services(compose):
    def read(*flags, **env):
        done = compose(*flags, env={**PASSWORD, **env})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["services"]

    return read


def published(services):
    ports = (port for service in services.values() for port in service.get("ports", []))
    return {port["target"]: f"{port['host_ip']}:{port['published']}" for port in ports}


def mounted(service, path):
    """The file of the checkout that the container sees at `path`."""
    (volume,) = (one for one in service["volumes"] if Path(path).is_relative_to(one["target"]))
    assert volume["read_only"]
    return (volume["source"] / Path(path).relative_to(volume["target"])).resolve(strict=True)


@pytest.mark.parametrize("env", [{}, {"GRAFANA_PASSWORD": ""}], ids=["unset", "empty"])
def test_there_is_no_default_password(compose, env):
    done = compose(*BASE, env=env)
    assert done.returncode != 0
    assert "GRAFANA_PASSWORD" in done.stderr


def test_ports_stay_on_loopback_until_the_operator_says_otherwise(services):
    local = {port: f"127.0.0.1:{port}" for port in (3000, 9090, 50051)}
    assert published(services(*GPU, *DEMO)) == local
    changed = services(*BASE, GRPC_BIND="0.0.0.0", GRAFANA_PORT="3001")
    assert published(changed) == {**local, 50051: "0.0.0.0:50051", 3000: "127.0.0.1:3001"}


def test_beyond_loopback_the_daemon_admits_anyone_only_if_the_operator_says_so(
    services, check_options
):
    def start(**env):
        variables = services(*BASE, **env)["powderd"]["environment"]
        return check_options("--config", IMAGE_CONFIG, env=variables)

    for bind in ("", "127.0.0.1", "127.0.0.2", "[::1]"):
        assert start(GRPC_BIND=bind).returncode == 0, bind
    for bind in ("0.0.0.0", "192.0.2.1", "[::]"):
        refused = start(GRPC_BIND=bind)
        assert refused.returncode == 2
        for words in (f"{bind} can be reached", "compose.tls.yaml", "POWDERD_ALLOW_INSECURE=true"):
            assert words in refused.stderr
        assert start(GRPC_BIND=bind, POWDERD_ALLOW_INSECURE="true").returncode == 0


@pytest.mark.parametrize(("files", "backend"), [(BASE, "cpu"), (GPU, "cuda")], ids=["base", "gpu"])
def test_the_image_and_the_devices_go_together(services, options_from, files, backend):
    found = services(*files, *DEMO)
    powderd = found["powderd"]
    assert Path(powderd["build"]["context"], powderd["build"]["dockerfile"]).is_file()
    assert powderd["build"]["args"] == {"BACKEND": backend}
    assert "BACKEND=cuda" in dockerfile("ARG")
    assert found["demo"]["image"] == powderd["image"]
    assert options_from("--config", IMAGE_CONFIG, env=powderd["environment"])["devices"] == backend
    reserved = powderd.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices")
    all_gpus = [{"driver": "nvidia", "count": -1, "capabilities": ["gpu"]}]
    assert reserved == (all_gpus if backend == "cuda" else None)


def test_the_services_are_wired_together(services, options_from):
    found = services(*BASE)
    assert set(found) == {"powderd", "prometheus", "grafana"}
    options = options_from("--config", IMAGE_CONFIG, env=found["powderd"]["environment"])
    assert found["powderd"]["ports"][0]["target"] == port_of(options["listen"][0])

    flags = dict(flag.split("=") for flag in found["prometheus"]["command"])
    config = load_yaml(mounted(found["prometheus"], flags["--config.file"]))
    targets = config["scrape_configs"][0]["static_configs"][0]["targets"]
    assert targets == [f"powderd:{port_of(options['metrics_listen'])}"]

    grafana = found["grafana"]
    (sources,) = mounted(grafana, "/etc/grafana/provisioning/datasources").iterdir()
    (source,) = load_yaml(sources)["datasources"]
    assert source["url"] == f"http://prometheus:{found['prometheus']['ports'][0]['target']}"
    assert grafana["environment"]["NO_PROXY"] == grafana["environment"]["no_proxy"] == "prometheus"
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]
    (providers,) = mounted(grafana, "/etc/grafana/provisioning/dashboards").iterdir()
    folder = mounted(grafana, load_yaml(providers)["providers"][0]["options"]["path"])
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert list(folder.iterdir()) == [home]


def test_the_demo_loads_the_daemon(services, start_daemon, bin_dir):
    demo, daemon = services(*BASE, *DEMO)["demo"], start_daemon("cpu")
    command, *flags = demo["command"]
    flags = dict(flag.split("=") for flag in flags)
    assert flags["--server"] == "powderd:50051"
    flags |= {"--server": daemon.address, "--seconds": 0.1, "--repeats": 1, "--distinct": 2}
    output_of(bin_dir / demo["entrypoint"][0], command, *(f"{k}={v}" for k, v in flags.items()))
    assert daemon.metric("powderd_frames_total")['device="cpu"'] > 0


@pytest.mark.parametrize("mutual", ["", "1"], ids=["tokens", "mutual"])
def test_with_tls_the_health_check_and_the_clients_get_in_and_no_one_else(
    services, options_from, start_daemon, powder, tmp_path_factory, mutual
):
    home = tmp_path_factory.mktemp("c")
    output_of(DEPLOY / "make-secrets", home / "secrets", "gpu1.example.org", "10.0.0.1", "::1")
    assert (home / "secrets").stat().st_mode & 0o077 == 0
    assert run(DEPLOY / "make-secrets", home / "secrets").returncode == 1
    files = [*GPU, "-f", DEPLOY / "compose.tls.yaml", "--profile", "*"]
    found = services(*files, MUTUAL_TLS=mutual, GRPC_BIND="0.0.0.0")

    def here(service):
        """Its variables, with the secrets that it is given at their places on this machine."""
        given = {f"/run/secrets/{one['source']}": one["source"] for one in service["secrets"]}
        return {
            name: str(home / "secrets" / given[value]) if value.startswith("/run/") else value
            for name, value in service["environment"].items()
        }

    env = here(found["powderd"])
    options = options_from("--config", IMAGE_CONFIG, env=env)
    assert (options["allow_insecure"], bool(options["tls_client_ca"])) == (False, bool(mutual))
    _, _, *check, socket = found["powderd"]["healthcheck"]["test"]
    assert options["listen"] == ["0.0.0.0:50051", socket]
    daemon = start_daemon("cpu", listen=["127.0.0.1:0", f"unix:{home}/socket"], env=env)
    powder(*check, daemon.addresses[1])
    powder(*check, daemon.address, check=1)

    clients = [one for one in found.values() if one.get("entrypoint") == ["powder"]]
    assert found["demo"] in clients
    for client in clients:
        env = {**os.environ, **here(client), "POWDER_TLS_SERVER_NAME": "powderd"}
        powder(*check, daemon.address, env=env)
        powder(*check, daemon.address, env={**env, "POWDER_TOKEN_FILE": ""}, check=1)
    quick = ["--only=client", "--scan=sparse", "--seconds=0.1", "--repeats=1", "--distinct=2"]
    powder("bench", "--server", daemon.address, *quick, env={**os.environ, **here(found["demo"])})
    assert daemon.frames() > 0


def test_the_bridge_integrates_a_series(services, cpu_daemon, bin_dir, tmp_path):
    detector = Detector()
    env = {"BRIDGE_FROM": detector.endpoint, "BRIDGE_DIR": str(tmp_path)}
    found = services(*GPU, "--profile", "bridge", BRIDGE_FLAGS="--series 1 --bins 9", **env)
    bridge = found["bridge"]
    assert bridge["image"] == found["powderd"]["image"]
    assert published(found)[9999] == "127.0.0.1:9999"
    (volume,) = bridge["volumes"]
    assert (volume["source"], volume["target"]) == (str(tmp_path), bridge["working_dir"])

    command, *words = bridge["command"]
    flags = dict(zip(words[::2], words[1::2], strict=True))
    (scraped,) = load_yaml("prometheus/prometheus.yml")["scrape_configs"][1]["static_configs"]
    assert scraped["targets"] == [f"bridge:{port_of(flags['--metrics-listen'])}"]
    assert flags["--server"] == "powderd:50051"
    flags |= {"--server": cpu_daemon.address, "--metrics-listen": "127.0.0.1:0"}
    (tmp_path / "calib.poni").write_text(GENERIC_PONI)
    program = [bin_dir / bridge["entrypoint"][0], command, *(f"{k}={v}" for k, v in flags.items())]
    process, series = Process(program, tmp_path, cwd=tmp_path), Version1()
    try:
        detector.send(series.start(1), series.image(0, np.ones((9, 9), "u2")), series.end())
        assert process.wait() == 0
    finally:
        process.kill()
        detector.socket.close()
    assert os.listdir(tmp_path / "patterns") == ["series_000001.h5"]
