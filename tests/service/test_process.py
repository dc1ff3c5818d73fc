"""Starting, watching and stopping the daemon."""

import contextlib
import itertools
import re
import subprocess

import grpc
import numpy as np
import pytest

import powderd
from support import rpc
from support.chunks import encode
from support.daemon import PATIENCE, StartFailure, wait_for
from support.reference import Scan

SCAN = Scan.make()
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def device_names(daemon):
    with powderd.Client(daemon.address) as client:
        return [device.name for device in client.info().devices]


def assert_serves(address):
    with powderd.Client(address) as client:
        SCAN.check(SCAN.register(client).integrate(SCAN.chunks, dtype="uint16").sum_signal)


def test_auto_falls_back_to_the_cpu_and_says_so(start_daemon):
    daemon = start_daemon("auto", env=NO_GPU)
    assert device_names(daemon) == ["cpu"]
    assert "falling back to the CPU" in daemon.log()


@pytest.mark.parametrize("devices", ["auto", "cuda"], ids=["auto", "all"])
def test_cuda_takes_every_gpu(gpu, start_daemon, devices):
    names = device_names(start_daemon(devices))
    assert names == [f"cuda:{ordinal}" for ordinal in range(len(names))]
    with pytest.raises(StartFailure, match=f"cuda:{len(names)}"):
        start_daemon(f"cuda:{len(names)}")


@pytest.mark.parametrize(
    ("devices", "code", "words"),
    [("cuda", 1, "cannot use cuda: ."), ("cpu,cuda:0", 1, "cuda:0: ."), ("tpu", 2, "tpu")],
    ids=["all", "listed", "unknown"],
)
def test_a_device_that_cannot_be_used_fails_the_start(start_daemon, devices, code, words):
    with pytest.raises(StartFailure, match=words) as failure:
        start_daemon(devices, env=NO_GPU)
    assert failure.value.code == code


def test_the_default_addresses_are_on_loopback(bin_dir):
    usage = subprocess.check_output([bin_dir / "powderd", "--help"], text=True)
    assert re.search(r"--listen .*127\.0\.0\.1:50051", usage)
    assert re.search(r"--metrics-listen .*127\.0\.0\.1:", usage)


def test_it_listens_on_every_address_and_shares_none(start_daemon, tmp_path_factory):
    socket = f"unix:{tmp_path_factory.mktemp('s')}/socket"
    first = start_daemon("cpu", listen=["127.0.0.1:0", socket])
    assert first.addresses[1:] == [socket]
    for address in first.addresses:
        with pytest.raises(StartFailure, match=re.escape(address.removeprefix("unix:"))):
            start_daemon("cpu", listen=[address])
        assert_serves(address)


def test_sigterm_under_load_answers_a_prefix_and_says_that_it_did(device, start_daemon):
    daemon = start_daemon(device)
    with powderd.Client(daemon.address, outage_timeout=0) as client:
        stream = SCAN.register(client).stream(itertools.cycle(SCAN.chunks), dtype="uint16")
        batches = [next(stream)]
        daemon.terminate()
        with pytest.raises(powderd.UnavailableError):
            for batch in stream:
                batches.append(batch)
    daemon.stop()
    index = np.concatenate([batch.index for batch in batches])
    sums = np.concatenate([batch.sum_signal for batch in batches])
    np.testing.assert_array_equal(index, np.arange(len(index)))
    SCAN.check(sums[:24], index[:24])
    np.testing.assert_array_equal(sums, sums[index % 24])


def test_idle_and_deaf_clients_do_not_hold_up_the_exit(start_daemon):
    daemon, scan = start_daemon("cpu"), Scan.make(count=3, bins=200_000)
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(powderd.Client(daemon.address))
        channel = stack.enter_context(rpc.connect(daemon))
        opening = rpc.opening(scan.register(client))
        idle, *deaf = (stack.enter_context(rpc.LiveCall(channel, opening)) for _ in range(9))
        for live in deaf * 4:
            live.send(rpc.batch(scan.chunks))
        wait_for(lambda: client.info().devices[0].frames, "the work to start")
        daemon.stop()
        assert rpc.Answers(idle.call).code == grpc.StatusCode.UNAVAILABLE
        assert all(rpc.Answers(live.call).code != grpc.StatusCode.OK for live in deaf)


def test_a_restart_forgets_geometries_but_gives_them_the_same_names(start_daemon, tmp_path_factory):
    listen = [f"unix:{tmp_path_factory.mktemp('s')}/socket"]
    daemon = start_daemon("cpu", listen=listen)
    with powderd.Client(daemon.address, outage_timeout=0) as client:
        geometry = SCAN.register(client)
        daemon.stop()
        with pytest.raises(powderd.UnavailableError):
            geometry.integrate(SCAN.frames)
        start_daemon("cpu", listen=listen)

        def is_back():
            try:
                return client.info()
            except powderd.UnavailableError:
                return None

        wait_for(is_back, "the client to connect again")
        # The first client would register it again.
        with powderd.Client(daemon.address) as other, pytest.raises(powderd.NotFoundError):
            other.get_geometry(geometry.name)
        assert SCAN.register(client).name == geometry.name
        SCAN.check(geometry.integrate(SCAN.frames).sum_signal)


def test_health(daemon):
    health = pytest.importorskip("grpc_health.v1.health_pb2")
    with rpc.connect(daemon) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        for service in ("", "powderd.v1.PowderService"):
            reply = check(health.HealthCheckRequest(service=service).SerializeToString(), PATIENCE)
            status = health.HealthCheckResponse.FromString(reply).status
            assert status == health.HealthCheckResponse.SERVING


def test_health_of_an_unknown_service_and_wrong_requests(cpu_daemon):
    health = pytest.importorskip("grpc_health.v1.health_pb2")
    unknown = health.HealthCheckRequest(service="no.Such").SerializeToString()
    with rpc.connect(cpu_daemon) as channel:
        check = channel.stream_stream("/grpc.health.v1.Health/Check")
        assert rpc.status_of(check(iter([unknown]), PATIENCE)) == grpc.StatusCode.NOT_FOUND
        for wrong in ([], [b"", b""], [b"\xff"]):
            assert rpc.status_of(check(iter(wrong), PATIENCE)) == grpc.StatusCode.INVALID_ARGUMENT
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(unknown, PATIENCE)
        status = health.HealthCheckResponse.FromString(next(watch)).status
        assert status == health.HealthCheckResponse.SERVICE_UNKNOWN


def test_reflection_describes_enough_to_make_a_call(cpu_daemon):
    reflection = pytest.importorskip("grpc_reflection.v1alpha.proto_reflection_descriptor_database")
    from google.protobuf import descriptor_pool, message_factory

    with rpc.connect(cpu_daemon) as channel:
        database = reflection.ProtoReflectionDescriptorDatabase(channel)
        assert "powderd.v1.PowderService" in database.get_services()
        pool = descriptor_pool.DescriptorPool(database)
        methods = pool.FindServiceByName("powderd.v1.PowderService").methods_by_name
        assert {"RegisterGeometry", "Integrate"} <= set(methods)
        reply = message_factory.GetMessageClass(methods["GetServerInfo"].output_type)
        info = reply.FromString(channel.unary_unary(rpc.SERVICE + "GetServerInfo")(b"", PATIENCE))
    assert info.devices[0].name == "cpu"


def test_a_metric_counts_what_the_host_decodes_for_a_gpu(device, start_daemon):
    daemon, queue = start_daemon(device), f'device="{device}"'
    with powderd.Client(daemon.address) as client:
        geometry = SCAN.register(client)
        # A GPU takes blocks of 2 kB, but not those of 128 bytes.
        for block_pixels, count in [(0, 0), (1024, 0), (64, 0 if device == "cpu" else 24)]:
            chunks = [powderd.Chunk(c, "bitshuffle-lz4") for c in encode(SCAN.frames, block_pixels)]
            SCAN.check(geometry.integrate(chunks, dtype="uint16").sum_signal)
            assert daemon.metric("powderd_host_decoded_frames_total") == {queue: count}


def test_metrics_follow_the_work(device, start_daemon):
    daemon, queue = start_daemon(device), f'device="{device}"'

    def total(name):
        samples = daemon.metric(name)
        assert samples, f"there is no {name}"
        return sum(samples.values())

    assert daemon.metric("powderd_frames_total") == {queue: 0}
    assert total("powderd_frames_per_second") == total("powderd_geometry_bytes") == 0
    with powderd.Client(daemon.address) as client:
        geometry = SCAN.register(client)

        def is_moving():
            geometry.integrate([*SCAN.chunks, b""], dtype="uint16", outputs=["intensity"])
            rounds.append(None)
            return total("powderd_frames_per_second") > 0

        rounds = []
        wait_for(is_moving, "a rate above zero")
        assert daemon.metric("powderd_frames_total") == {queue: 24 * len(rounds)}
        assert total("powderd_frame_errors_total") == len(rounds)
        assert total("powderd_input_bytes_total") == sum(map(len, SCAN.chunks)) * len(rounds)
        assert total("powderd_result_bytes_total") == 25 * 40 * 8 * len(rounds)
        assert daemon.metric("powderd_queue_depth") == {queue: 0}
        assert total("powderd_geometry_bytes") > SCAN.matrix.nnz
        stages = daemon.metric("powderd_stage_seconds_count")
        assert len(stages) > 1
        assert all(count >= len(rounds) for count in stages.values()), stages

        client.delete_geometry(geometry)
        wait_for(lambda: total("powderd_geometry_bytes") == 0, "the geometry to be freed")
        wait_for(lambda: total("powderd_frames_per_second") == 0, "the rate to fall to zero", 30)
        assert client.info().frames_per_second == 0
