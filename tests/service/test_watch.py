"""Viewers of other clients' streams: the RPC, Client.watch and `python -m powderd watch`."""

import contextlib
import itertools
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import powderd
from support import rpc
from support.daemon import PATIENCE, wait_for
from support.proto import message, message_class
from support.reference import Scan

SCAN, OTHER = Scan.make(), Scan.make(seed=1, count=3, bins=7)
Code = grpc.StatusCode


def view(channel, **fields):
    method = channel.unary_stream(
        "/powderd.v1.WatchService/Watch",
        lambda request: request.SerializeToString(),
        message_class("WatchResponse").FromString,
    )
    call = method(message("WatchRequest", **fields), timeout=PATIENCE)
    call.initial_metadata()
    return call


def wait_for_viewers(daemon, count):
    wait_for(lambda: daemon.metrics()["powderd_viewers"] == count, f"{count} viewers")


def send(daemon, scan, name, which, first_id=0, **fields):
    """One short stream."""
    with powderd.Client(daemon.address) as client, rpc.connect(daemon) as channel:
        ids = range(first_id, first_id + len(which))
        chunks = [b"bad" if index is None else scan.chunks[index] for index in which]
        opening = rpc.opening(scan.register(client), name=name, **fields)
        assert rpc.integrate(channel, [opening, rpc.batch(chunks, ids)]).code == Code.OK


def test_a_viewer_gets_the_last_good_frame_and_axes_when_they_change(daemon):
    with rpc.connect(daemon) as channel:
        call = view(channel, stream="rpc", rate=1000)
        send(daemon, SCAN, "another", [5])
        for scan, first_id, axes in [(SCAN, 10, [40]), (SCAN, 20, []), (OTHER, 2**64 - 3, [7])]:
            send(daemon, scan, "rpc", [0, 2, None], first_id)
            response = next(call)
            assert [geometry.radial.bins for geometry in response.geometries] == axes
            assert list(response.results.frame_ids) == [first_id + 1]
            scan.check(np.frombuffer(response.results.patterns[0].arrays[0].data)[None], [2])


def test_the_rate_is_kept_and_the_last_frame_still_comes(cpu_daemon, cpu_client):
    opening = rpc.opening(SCAN.register(cpu_client), name="paced")
    with rpc.connect(cpu_daemon) as channel:
        start, call, seen = time.monotonic(), view(channel, stream="paced", rate=5), []
        with rpc.LiveCall(channel, opening) as live:
            for frame_id in range(100):
                live.send(rpc.batch(SCAN.chunks[:1], [frame_id]))
                next(live.call)
        while seen[-1:] != [99]:
            seen += next(call).results.frame_ids
    assert seen == sorted(set(seen))
    assert len(seen) <= 1 + 5 * (time.monotonic() - start)


def test_wrong_requests_and_too_many_viewers_are_refused(start_daemon):
    daemon = start_daemon("cpu")
    with rpc.connect(daemon) as channel:
        for fields in [{}, *({"stream": "a", "rate": r} for r in (0, -1, 1001, np.nan, np.inf))]:
            assert rpc.status_of(view(channel, **fields)) == Code.INVALID_ARGUMENT, fields
        calls = [view(channel, stream="a", rate=5e-324) for _ in range(64)]
        assert rpc.status_of(view(channel, stream="a")) == Code.RESOURCE_EXHAUSTED
        send(daemon, SCAN, "a", [0])
        assert all(list(next(call).results.frame_ids) == [0] for call in calls)
        for call in calls:
            call.cancel()
        wait_for_viewers(daemon, 0)


def test_a_viewer_that_never_reads_holds_up_neither_the_stream_nor_the_exit(start_daemon):
    daemon, scan = start_daemon("cpu", "--drain-timeout=1h"), Scan.make(count=1, bins=200_000)
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(powderd.Client(daemon.address))
        channel, viewers = (stack.enter_context(rpc.connect(daemon)) for _ in range(2))
        deaf, idle = view(viewers, stream="big", rate=1000), view(channel, stream="none")
        with rpc.LiveCall(channel, rpc.opening(scan.register(client), name="big")) as live:
            for frame_id in range(60):  # 96 MB.
                live.send(rpc.batch(scan.chunks, [frame_id]))
                assert list(next(live.call).results.frame_ids) == [frame_id]
        daemon.stop()
        assert rpc.status_of(idle) == Code.UNAVAILABLE
        assert rpc.status_of(deaf) != Code.OK


def test_the_client_follows_several_nodes_through_a_restart(start_daemon, tmp_path_factory):
    listen = [f"unix:{tmp_path_factory.mktemp('s')}/socket"]
    first, second = start_daemon("cpu"), start_daemon("cpu", listen=listen)
    with powderd.Client([first.address, second.address]) as client:
        with client.watch("scan", rate=1000) as watch:
            assert watch.poll() is None

            def daemons():
                yield from (first, second)
                second.kill()
                yield start_daemon("cpu", listen=listen)

            for frame, daemon in enumerate(daemons()):
                wait_for_viewers(daemon, 1)
                send(daemon, SCAN, "scan", [frame], 100 + frame)
                result = watch.poll(PATIENCE)
                assert (list(result.index), len(result.radial)) == ([100 + frame], 40)
                SCAN.check(result.sum_signal, [frame])
                assert result.average == "unknown"
        assert list(watch) == []
        wait_for_viewers(first, 0)


def test_the_client_reports_what_it_cannot_watch(start_daemon):
    daemon = start_daemon("cpu")
    with powderd.Client(daemon.address, outage_timeout=0) as client:
        for name, rate in [("", 10), ("a", 0), ("a", float("nan"))]:
            with pytest.raises(powderd.InvalidInputError):
                client.watch(name, rate=rate)
        watch = client.watch("a", geometry=1)
        wait_for_viewers(daemon, 1)
        send(daemon, SCAN, "a", [0])
        with pytest.raises(powderd.InvalidInputError, match="no geometry number 1"):
            watch.poll(PATIENCE)
        daemon.stop()
        with pytest.raises(powderd.UnavailableError):
            watch.poll(PATIENCE)


def test_status_and_the_command_find_a_stream(start_daemon, powder, python_powderd, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    daemon, picture = start_daemon("cpu"), tmp_path / "live.png"
    command = ["watch", "--server", daemon.address, "-o", picture]
    assert "none with a name is open" in python_powderd(*command, check=1).stderr
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(powderd.Client(daemon.address))
        channel = stack.enter_context(rpc.connect(daemon))
        opening = rpc.opening(SCAN.register(client), name="eiger $_", priority="PRIORITY_BULK")
        live, _ = (stack.enter_context(rpc.LiveCall(channel, opening)) for _ in range(2))
        status = json.loads(powder("status", "--server", daemon.address, "--json").stdout)
        (stream,) = status["streams"]
        assert stream.pop("owner") in (f"uid:{os.geteuid()}", "anonymous")
        assert stream == {
            "name": "eiger $_",
            "priority": "bulk",
            "calls": 2,
            "frames": 0,
            "shared": False,
        }
        picture.touch()
        picture.chmod(0o640)
        viewer = stack.enter_context(ThreadPoolExecutor()).submit(
            python_powderd, *command, "--count", 2, "--force"
        )
        ids = itertools.count()

        def feed():
            live.send(rpc.batch(SCAN.chunks[2:3], [next(ids)]))
            next(live.call)
            return viewer.done()

        wait_for(feed, "the viewer to finish")
        assert "eiger $_" in viewer.result().stderr
    assert len(np.unique(image.imread(picture).reshape(-1, 4), axis=0)) > 50
    assert picture.stat().st_mode & 0o777 == 0o640
    assert list(tmp_path.iterdir()) == [picture]


@pytest.mark.parametrize("sectors", [None, 4], ids=["pattern", "cake"])
def test_the_picture_shows_the_latest_frames(cpu_client, sectors):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from powderd._live_view import LiveView

    geometry = SCAN.register(cpu_client, azimuth_bins=sectors)
    results = [geometry.integrate(frame, outputs=["intensity"]) for frame in SCAN.frames[:5]]
    live = LiveView(figure, "name", rows=3, log=False)
    live.draw()
    for result in results:
        live.add(result)
    live.draw()
    top, bottom = figure.axes[:2]
    expected = np.concatenate([result.intensity for result in results[2:]])
    shown = top.images[0].get_array() if sectors else top.lines[0].get_ydata()
    np.testing.assert_array_equal(shown, expected[-1])
    rows = expected.mean(1) if sectors else expected
    np.testing.assert_allclose(bottom.images[0].get_array(), rows, rtol=1e-6)

    top.set_xlim(2, 4)
    live.draw()
    assert figure.axes[1].get_xlim() == (2, 4)

    live.add(OTHER.register(cpu_client).integrate(OTHER.frames[2]))
    live.draw()
    assert figure.axes[1].images[0].get_array().shape == (1, 7)
    assert figure.axes[1].get_xlim() == (-0.5, 6.5)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_window_is_drawn_until_it_is_closed(cpu_daemon, monkeypatch, capsys):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    from powderd._cli.main import main

    pyplot.switch_backend("agg")
    command = ["watch", "window", "--server", cpu_daemon.address]
    assert main(command) == 1
    assert "can open no window" in capsys.readouterr().err

    titles = []

    def handle_events(canvas, timeout):
        titles.extend(axes.get_title() for axes in canvas.figure.axes[:1])
        if titles:
            pyplot.close(canvas.figure)
        else:
            send(cpu_daemon, SCAN, "window", [2], 412)

    monkeypatch.setattr(FigureCanvasAgg, "required_interactive_framework", "headless")
    monkeypatch.setattr(FigureCanvasAgg, "start_event_loop", handle_events)
    assert main(command) == 0
    assert titles == ["window: frame 412"]
