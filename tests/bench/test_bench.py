"""What `powder bench` reports."""

import itertools
import json
import statistics

import h5py
import numpy as np
import pytest

BRIEFLY = ("--seconds", 0.02)


def test_standard_scans_on_a_private_daemon(powder, device):
    done = powder("bench", "--devices", device, "--distinct", 1, "--json", *BRIEFLY)
    report = json.loads(done.stdout)
    assert [entry["name"] for entry in report["devices"]] == [device]
    (geometry,) = report["geometries"]
    assert (geometry["shape"], geometry["bins"]) == ([2162, 2068], 1000)
    assert geometry["matrix_entries"] == pytest.approx(7.7e6, rel=0.01)
    assert geometry["register_seconds"] > 0
    # The matrix alone takes 8 bytes an entry.
    assert 8 * geometry["matrix_entries"] < report["daemon_peak_resident_bytes"] < 4 * 2**30

    sizes = {row["scan"]: row["bytes_per_frame"] for row in report["results"]}
    standard = {"sparse": 149e3, "sparse_gaps": 224e3, "medium": 1225e3, "dense": 3951e3}
    assert sizes == pytest.approx(standard, rel=0.03)
    for row in report["results"]:
        size, engine = row["bytes_per_frame"], row["engine_frames_per_second"]
        assert engine > 0
        assert row["ring_share_of_engine"] == pytest.approx(row["ring_frames_per_second"] / engine)
        assert row["client_share_of_grpc"] == pytest.approx(
            row["client_frames_per_second"] / row["grpc_frames_per_second"]
        )
        assert min(row["ring_share_of_engine"], row["client_share_of_grpc"]) > 0
        assert row["client_bytes_per_second"] == pytest.approx(
            size * row["client_frames_per_second"]
        )
        link = row["link_bytes_per_second"]
        if device == "cpu":
            assert link is row["link_frames_per_second"] is row["engine_share_of_link"] is None
        else:
            assert row["link_frames_per_second"] == pytest.approx(link / size)
            assert row["engine_share_of_link"] == pytest.approx(engine * size / link)


def test_each_combination_of_variants_gets_a_row_of_medians(powder, daemon, small_scan):
    variants = ("--azimuth-bins", "0,12", "--error-model", "none,poisson,poisson-counts")
    arguments = (*variants, "--invalid-pixels", "on,off", "--repeats", 3, "--seconds", 0.005)
    arguments += ("--only", "engine,client")
    done = powder("bench", *small_scan(), "--server", daemon.address, "--json", *arguments)
    report = json.loads(done.stdout)
    assert [geometry["azimuth_bins"] for geometry in report["geometries"]] == [None, 12]
    assert report["daemon_peak_resident_bytes"] is None
    rows = report["results"]
    assert [(row["azimuth_bins"], row["error_model"], row["invalid_pixels"]) for row in rows] == [
        *itertools.product([None, 12], ["none", "poisson", "poisson-counts"], [True, False])
    ]
    for row, rate in itertools.product(rows, ["engine", "client"]):
        runs = row["runs"][f"{rate}_frames_per_second"]
        assert len(runs) == 3
        assert row[f"{rate}_frames_per_second"] == statistics.median(runs)


def test_several_geometries_and_numbers_of_bins(powder, daemon, small_scan):
    arguments = ("--server", daemon.address, "--bins", 70, "--geometries", "1,3", "--json")
    arguments += ("--only", "engine,client")
    report = json.loads(powder("bench", *small_scan(), *arguments, "--seconds", 0.005).stdout)
    assert [geometry["bins"] for geometry in report["geometries"]] == [50, 51, 52, 70, 71, 72]
    assert [(row["bins"], row["geometries"]) for row in report["results"]] == [
        *itertools.product([50, 70], [1, 3])
    ]


def test_latencies_alone_and_under_load(powder, small_scan):
    arguments = ("--devices", "cpu", "--only", "latency,under-load", "--rate", 500, "--json")
    scan = small_scan(compressed=False)  # So that few frames are in flight when the load ends.
    (row,) = json.loads(powder("bench", *scan, *arguments, *BRIEFLY).stdout)["results"]
    for name in ("latency", "under_load"):
        assert 0 < row[f"{name}_median_seconds"] <= row[f"{name}_p99_seconds"]
    assert row["bulk_frames_per_second"] > 0
    assert row["client_frames_per_second"] is None


def test_a_rate_that_is_not_kept_is_said(powder, cpu_daemon, small_scan):
    arguments = ("--server", cpu_daemon.address, "--only", "latency", "--rate", 1e6)
    done = powder("bench", *small_scan(), *arguments, "--seconds", 0.005)
    assert "frames/s were answered" in done.stderr


def test_a_ring_needs_a_unix_socket(powder, cpu_daemon, small_scan):
    done = powder("bench", *small_scan(), "--server", cpu_daemon.address, "--only", "ring", check=1)
    assert "unix: address" in done.stderr


@pytest.mark.parametrize("only", ["client", "ring", "ring-copy", "latency"])
def test_every_frame_that_the_daemon_integrates_is_checked(
    powder, start_daemon, small_scan, tmp_path_factory, only
):
    socket = f"unix:{tmp_path_factory.mktemp('bench') / 'socket'}"
    daemon = start_daemon("cpu", "--listen", socket)
    arguments = ("--server", ",".join(daemon.addresses), "--only", only, "--json", *BRIEFLY)
    (row,) = json.loads(powder("bench", *small_scan(), *arguments).stdout)["results"]
    assert row["engine_frames_per_second"] is None
    assert row["answers_checked"] > row["distinct_frames"] == 3
    assert row["answers_checked"] == sum(daemon.metric("powderd_frames_total").values())


def test_table(powder, small_scan):
    arguments = ("--devices", "cpu,cpu", "--only", "engine,client", *BRIEFLY)
    lines = powder("bench", *small_scan(), *arguments).stdout.splitlines()
    assert sum(line.startswith("Device") for line in lines) == 2
    assert any("195 x 487 pixels into 50 bins" in line for line in lines)
    (row,) = (line.split() for line in lines if line.startswith("scan.h5"))
    _, variant, size, engine, client, client_bytes = row
    assert variant == "default"
    size, engine, client = (float(cell.replace(",", "")) for cell in (size, engine, client))
    assert engine > 0
    assert float(client_bytes) == pytest.approx(size * client / 1e6, rel=0.02, abs=0.01)
    assert "resident memory" in lines[-1]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "f4"])
@pytest.mark.parametrize("compressed", [True, False])
def test_every_pixel_type_passes_the_check(powder, daemon, small_scan, dtype, compressed):
    arguments = ("--server", daemon.address, "--error-model", "poisson", "--seconds", 0.005)
    done = powder("bench", *small_scan(dtype, compressed), *arguments)
    assert "All answers passed the check" in done.stdout
    assert ("decode it is not measured" in done.stderr) == (not compressed)


@pytest.mark.parametrize("dtype", ["i4", "f4"])
@pytest.mark.parametrize(
    "flags",
    [
        "--error-model azimuthal,hybrid --azimuth-bins 0,12 --pixels-above 2 --max-pixels 500",
        "--error-model none,poisson,azimuthal,hybrid --sigma-clip 0 --geometries 2",
        "--error-model none,azimuthal --peaks --peak-snr 1.5 --peak-patch 5",
        "--peaks --peak-snr 1 --peak-noise 0 --max-peaks 7",
        "--error-model none,poisson --median",
        "--error-model poisson-counts --quantiles 0.2 0.9",
    ],
)
def test_every_reduction_passes_the_check(powder, daemon, small_scan, flags, dtype):
    arguments = ("--server", daemon.address, "--only", "engine,client", "--seconds", 0.005)
    done = powder("bench", *small_scan(dtype), *arguments, *flags.split())
    assert "All answers passed the check" in done.stdout


def test_the_spots_of_a_standard_scan_are_found(powder, daemon):
    arguments = ("--server", daemon.address, "--only", "engine", "--distinct", 1, "--json")
    arguments += ("--scan", "sparse", "--spots", 300, "--peaks", "--pixels-above", 0)
    report = json.loads(powder("bench", *arguments, *BRIEFLY).stdout)
    assert (report["spots"], report["reduction"]) == (300, ["clip 5", "pixels above 0", "peaks"])
    (row,) = report["results"]
    assert 240 < row["peaks_per_frame"] <= 300
    assert 0.005 < row["pixels_per_frame"] / (2162 * 2068) < 0.01


def test_masks_reach_the_daemon_and_the_reference(powder, cpu_daemon, small_scan, tmp_path):
    mask = np.zeros((195, 487), np.uint8)
    mask[:100] = 1
    with h5py.File(tmp_path / "mask.h5", "w") as file:
        file["mask"] = mask

    def entries(*masks):
        arguments = ("--server", cpu_daemon.address, "--json", *BRIEFLY, *masks)
        report = json.loads(powder("bench", *arguments, *small_scan()).stdout)
        return report["geometries"][0]["matrix_entries"]

    assert entries("--mask", tmp_path / "mask.h5", "--mask", "detector") < 0.6 * entries()


def test_a_real_scan(powder, daemon, data_dir):
    folder = data_dir / "powder" / "lab6_pilatus100k"
    scan, poni = folder / "repacked_bslz4.h5", folder / "geometry.poni"
    done = powder("bench", scan, "--poni", poni, "--server", daemon.address, *BRIEFLY)
    assert "All answers passed the check" in done.stdout


def test_missing_frames_are_left_out_and_damaged_ones_named(powder, cpu_daemon, small_scan):
    arguments = (*small_scan(), "--server", cpu_daemon.address, "--json", *BRIEFLY)
    with h5py.File(arguments[0], "r+") as file:
        file["data"].resize(5, axis=0)
    done = powder("bench", *arguments)
    assert json.loads(done.stdout)["results"][0]["distinct_frames"] == 3
    assert done.stderr.count("left out") == 2

    with h5py.File(arguments[0], "r+") as file:
        _, chunk = file["data"].id.read_direct_chunk((0, 0, 0))
        file["data"].id.write_direct_chunk((4, 0, 0), chunk[:-100])
    done = powder("bench", *arguments, check=1)
    assert "frame 4" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("scan.h5", "--poni"),
        ("--poni calib.poni", "--poni"),
        ("scan.h5::a --dataset b --poni calib.poni", "--dataset"),
        ("--mask mask.h5", "--mask"),
        ("scan.h5 --poni calib.poni --scan dense", "--scan"),
        ("--server unix:nowhere --devices cpu", "--devices"),
        ("--seconds 0", "--seconds"),
        ("--seconds nan", "--seconds"),
        ("--seconds 31", "--seconds"),
        ("--only engine,disk", "--only"),
        ("--geometries 0", "--geometries"),
        ("--rate 0", "--rate"),
        ("--repeats 0", "--repeats"),
        ("--distinct 0", "--distinct"),
        ("--azimuth-bins 0,-1", "--azimuth-bins"),
        ("--error-model none,gaussian", "--error-model"),
        ("--error-model none,azimuthal --median", "--error-model azimuthal"),
        ("--azimuth-bins 0,12 --peaks", "--azimuth-bins"),
        ("--max-pixels 5", "--pixels-above"),
        ("--spots -1", "--spots"),
        ("scan.h5 --poni calib.poni --spots 5", "--spots"),
    ],
)
def test_bad_flags_are_usage_errors(powder, tmp_path, arguments, named):
    assert named in powder("bench", *arguments.split(), check=2, cwd=tmp_path).stderr
