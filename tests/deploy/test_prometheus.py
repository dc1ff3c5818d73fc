"""A real Prometheus scrapes a real daemon under load, and runs every query of ours."""

import contextlib
import itertools
import json
import math
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import psutil
import pytest
import yaml
from deployment import DASHBOARD, DEPLOY, load_yaml, output_of

import powderd
from support import rpc
from support.bridge import GENERIC_PONI, Bridge, Detector
from support.daemon import PATIENCE, Daemon, wait_for
from support.dectris import Version2
from support.reference import Scan

RULES = {
    rule["alert"]: rule["expr"]
    for group in load_yaml("prometheus/alerts.yml")["groups"]
    for rule in group["rules"]
}
QUERIES = {
    f"{panel['title']}:{target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
UNIT_TESTS = Path(__file__).parent / "alerts_test.yml"


class Prometheus:
    """Runs deploy/'s configuration, changed only in its targets and to scrape more often."""

    def __init__(self, program, folder, target, bridge, stack):
        config = load_yaml("prometheus/prometheus.yml")
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        for job, address in zip(config["scrape_configs"], (target, bridge), strict=True):
            job["static_configs"] = [{"targets": [address]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [
            program,
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            "--web.listen-address=127.0.0.1:0",
        ]
        log = folder / "log"
        process = stack.enter_context(
            subprocess.Popen(command, stderr=stack.enter_context(log.open("w")))
        )
        stack.callback(process.kill)

        def is_ready():
            assert process.poll() is None, log.read_text()
            return "Server is ready" in log.read_text()

        wait_for(is_ready, "Prometheus to start")
        sockets = psutil.Process(process.pid).net_connections()
        [port] = [one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN]
        self._url = f"http://127.0.0.1:{port}/api/v1/"
        self.target, self.bridge = target, bridge
        self.time = None  # Queries are for this moment; None is now.

    def get(self, call, parameters):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"{self._url}{call}?{urllib.parse.urlencode(parameters)}"
        with direct.open(url, timeout=PATIENCE) as page:
            return json.load(page)["data"]

    def query(self, expression):
        parameters = {"query": expression} | ({"time": self.time} if self.time else {})
        return self.get("query", parameters)["result"]

    def values(self, expression):
        return [float(series["value"][1]) for series in self.query(expression)]

    def fill_in(self, expression, instance=".+", device=".+", bridge=".+"):
        """Does what Grafana does with variables."""
        variables = {"instance": instance, "device": device, "bridge": bridge}
        variables |= {"__rate_interval": "10m", "__range": "15m"}
        return re.sub(r"\$(\w+)", lambda match: variables[match[1]], expression)


def start_bridge(bin_dir, folder, stack):
    """With a daemon of its own. Returns its detector, and the address of its metrics."""
    detector = Detector()
    stack.enter_context(detector.socket)
    (folder / "calib.poni").write_text(GENERIC_PONI)
    flags = ["--poni", folder / "calib.poni", "--devices", "cpu"]
    bridge = Bridge(bin_dir / "powder", folder, detector.endpoint, *flags)
    stack.callback(bridge.stop)
    return detector, bridge.address("metrics")


@pytest.fixture(scope="module")
def prometheus(tool, bin_dir, tmp_path_factory):
    """Has watched a daemon serve good frames, bad frames and a deaf client, and then die."""
    folder, program = tmp_path_factory.mktemp("prometheus"), tool("prometheus")
    scan, wide = Scan.make(), Scan.make(count=3, bins=200_000)
    with contextlib.ExitStack() as stack:
        daemon = Daemon(bin_dir / "powderd", folder, "cpu,cpu")
        stack.callback(daemon.kill)
        detector, bridge = start_bridge(bin_dir, folder, stack)
        server = Prometheus(program, folder, daemon.metrics_address, bridge, stack)
        numbers = itertools.count()
        wait_for(lambda: server.query("powderd_build_info"), "the first scrape")

        with powderd.Client(daemon.address) as client, rpc.connect(daemon) as channel:
            geometry = scan.register(client)
            with rpc.LiveCall(channel, rpc.opening(wide.register(client))) as deaf:
                for _ in range(100):
                    deaf.send(rpc.batch(wide.chunks))

                def has_seen_it_all():
                    geometry.integrate([*scan.chunks, b""], dtype="uint16")
                    detector.send(Version2().image(next(numbers), scan.frames[0], "none"))
                    return server.query(
                        "min(rate(powderd_frames_total[10m])) > 0"
                        " and min(rate(powderd_stage_seconds_count[10m])) > 0"
                        " and min(rate(powderd_backpressure_seconds_total[10m])) > 0"
                        " and max(rate(powderd_bridge_frames_total[10m])) > 0"
                        ' and count(ALERTS{alertname="PowderdFramesFailing", alertstate="firing"})'
                    )

                # A scrape may time out on a busy machine, so keep the moment of a good one.
                seen = wait_for(has_seen_it_all, "the load to show")[0]["value"][0]
                later = f"timestamp(powderd_build_info) > {seen}"
                (moment,) = wait_for(lambda: server.values(later), "one more scrape")

        daemon.kill()
        wait_for(lambda: server.query('ALERTS{alertname="PowderdDown"}'), "the death to show")
        server.time = moment
        yield server


def test_promtool_accepts_the_configuration_and_the_rules(tool):
    output_of(tool("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")


def test_the_page_has_a_content_type_without_which_prometheus_3_refuses_it(cpu_daemon):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{cpu_daemon.metrics_address}/metrics", timeout=PATIENCE) as page:
        assert page.headers["Content-Type"].partition(";")[0] == "text/plain"


def test_the_alerts_pass_their_unit_tests(tool):
    output_of(tool("promtool"), "test", "rules", UNIT_TESTS)
    groups = yaml.safe_load(UNIT_TESTS.read_text())["tests"]
    cases = [case for group in groups for case in group["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == set(RULES)
    assert {case["alertname"] for case in cases if not case.get("exp_alerts")} == set(RULES)


@pytest.mark.parametrize("name", QUERIES)
def test_a_dashboard_query_gives_data(prometheus, name):
    # Without its fallback, which would answer for a metric that is not there.
    expression = QUERIES[name]["expr"].removesuffix(" or vector(0)")
    for choice in ({}, {"instance": prometheus.target, "device": "(cpu#2|other)"}):
        found = prometheus.query(prometheus.fill_in(expression, **choice))
        assert found
        labels = set(re.findall(r"{{(\w+)}}", QUERIES[name]["legendFormat"]))
        for series in found:
            assert math.isfinite(float(series["value"][1]))
            assert labels <= set(series["metric"])
    assert not prometheus.query(prometheus.fill_in(expression, instance="other", bridge="other"))


def test_the_variables_offer_the_daemon_and_its_devices(prometheus):
    offered = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            parameters = {"match[]": prometheus.fill_in(selector)}
            offered[variable["name"]] = prometheus.get(f"label/{label}/values", parameters)
    assert offered.pop("bridge") == [prometheus.bridge]
    assert offered == {"instance": [prometheus.target], "device": ["cpu", "cpu#2"]}


def test_the_dashboard_shows_the_load(prometheus):
    def shown(name):
        return prometheus.values(prometheus.fill_in(QUERIES[name]["expr"]))

    assert shown("Frames/s in all:A") == pytest.approx([sum(shown("Frames/s per device:A"))])
    assert sum(rate > 0 for rate in shown("Failed frames by reason:A")) == 1
    assert (shown("Healthy devices:A"), shown("Daemons down:A")) == ([2], [0])
    assert sum(rate > 0 for rate in shown("Bridge frames/s:A")) == 1
    assert shown("Detector data rate:A")[0] > 0
    assert shown("Geometries:A") == [2]
    assert 0 < shown("Back-pressure:A")[0] < 1
    assert shown("Host memory:A")[0] > sum(shown("Geometry memory:A")) > 0


@pytest.mark.parametrize("name", RULES)
def test_an_alert_query_gives_data(prometheus, name):
    # A rule that does not fire gives nothing. With `bool`, its comparisons give 0 instead.
    expression = re.sub(r" (==|>) ", r" \1 bool ", RULES[name]).removeprefix("absent")
    assert prometheus.query(expression)


def test_back_pressure_lasts_as_long_as_a_client_does_not_read(start_daemon):
    daemon, wide = start_daemon("cpu"), Scan.make(count=3, bins=200_000)

    def seconds():
        return daemon.metric("powderd_backpressure_seconds_total")[""]

    with powderd.Client(daemon.address) as client, rpc.connect(daemon) as channel:
        with rpc.LiveCall(channel, rpc.opening(wide.register(client))) as deaf:
            assert seconds() == 0
            for _ in range(100):
                deaf.send(rpc.batch(wide.chunks))
            wait_for(lambda: 0 < seconds() < seconds(), "the count to run")
        wait_for(lambda: daemon.metric("powderd_open_streams")[""] == 0, "the stream to end")
        wait_for(lambda: seconds() == seconds(), "the count to stop")


def test_only_the_bad_frames_fired_an_alert(prometheus):
    (alert,) = prometheus.query('ALERTS{alertstate="firing"}')
    assert alert["metric"]["alertname"] == "PowderdFramesFailing"
    assert alert["metric"]["reason"] == "bad_chunk"
