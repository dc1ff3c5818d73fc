"""`powder integrate` on files from real detectors."""

import fabio
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest

DETECTOR_FRAMES = [
    "dectris_eiger1_1m_u16_testmode_bslz4.h5",
    "dectris_eiger1_1m_u16_testmode_lz4.h5",
    "dectris_eiger2_500k_u16_simread_bslz4.h5",
    "dectris_eiger2_500k_u16_simread_lz4.h5",
    "dectris_eiger2_500k_u32_simread_bslz4.h5",
    "eiger2_1m_u32_dark_20frames.h5",
    "eiger4m_u32_protein_dense.h5",
]


@pytest.mark.parametrize("name", ["agbh_pilatus1m", "lab6_pilatus100k", "alloy_pixium_u16"])
def test_powders_match_pyfai(device_job, data_dir, name):
    job, folder = device_job, data_dir / "powder" / name
    job.poni = folder / "geometry.poni"
    mask = ["--mask", folder / "mask.edf"] if "pilatus" in name else []
    job.run(*mask, "--sums", "--error-model", "poisson", scan=folder / "repacked_bslz4.h5")
    paths = ["data/radial_axis", "data/I", "data/I_errors"]
    paths += ["sums/signal", "sums/normalization", "sums/count", "sums/variance"]
    for path, expected in zip(paths, np.loadtxt(folder / "pyfai.txt").T, strict=True):
        np.testing.assert_allclose(job[path].ravel(), expected, rtol=1e-6, err_msg=path)


@pytest.mark.parametrize("name", DETECTOR_FRAMES)
def test_frames_give_h5pys_pixels(device_pixel_job, data_dir, name):
    scan = data_dir / "frames" / name
    with h5py.File(scan) as file:
        assert device_pixel_job.expect(file["entry/data/data"][()], "--no-dummy", scan=scan) == ""


@pytest.mark.parametrize("name", ["hdfgroup_bshuf_uncompressed.h5", "hdfgroup_lz4_block3.h5"])
def test_tiled_images_give_h5pys_pixels(pixel_job, data_dir, name):
    scan = data_dir / "frames" / name
    with h5py.File(scan) as file:
        (dataset,) = file.values()
        assert "decoded here" in pixel_job.expect(dataset[()][None], scan=scan)


@pytest.mark.parametrize(
    ("name", "frames", "absent", "source", "max_valid"),
    [
        (
            "layout_eiger2_9m_master_dangling.h5",
            1,
            "example_1_data_000001.h5",
            "Australian Synchrotron, ANSTO",
            975376,
        ),
        ("layout_eiger_9m_master_dangling.h5", 1, "dectris_eiger_data_000001.h5", "unknown", None),
        (
            "layout_dls_nxmx_vds_dangling.nxs",
            488,
            "Therm_6_2_000001.h5",
            "Diamond Light Source",
            65535,
        ),
        (
            "layout_esrf_bliss/ma4500_demoh5.h5::/demoh5_dataset_2.1/measurement/marana",
            5,
            "demoh5_dataset/scan0002/marana_0000.h5",
            "ESRF",
            None,
        ),
    ],
)
def test_absent_data_files_are_named(job, data_dir, name, frames, absent, source, max_valid):
    flags = ["--split", "no", "--bins", 10, "--radial-range", 0, 5]
    assert absent in job.run(*flags, scan=data_dir / "frames" / name, check=3).stderr
    assert list(job["frames/status"]) == [2] * frames
    assert np.isnan(job["data/I"]).all()
    assert job["instrument/source/name"].decode() == source
    if max_valid:
        assert job["reduction/input/max_valid"] == max_valid


def test_the_scans_of_a_bliss_file_are_listed(job, data_dir):
    message = job.refusal(scan=data_dir / "frames/layout_esrf_bliss/ma4500_demoh5.h5")
    assert "/demoh5_dataset_1.1/instrument/marana/data (2 x 2048 x 2048)" in message
    assert "/demoh5_dataset_2.1/instrument/marana/data (5 x 2048 x 2048)" in message


@pytest.mark.parametrize(
    "name",
    [
        "masks/dioptas_lambda.mask",
        "masks/eiger1m_pixel_mask_from_stream2.h5",
        "masks/fit2d_pilatus300k.msk",
        "masks/numpy_bool_pilatus1m.npy",
        "masks/tiff_u16_inverted.tif",
        "powder/lab6_pilatus100k/image.cbf",
        "powder/lab6_pilatus300kw/image.tif",
    ],
)
def test_images_give_fabios_pixels(pixel_job, data_dir, name):
    if name.endswith(".h5"):
        with h5py.File(data_dir / name) as file:
            paths = []
            file.visit(paths.append)
            image = file[paths[-1]][()]
    else:
        image = fabio.open(data_dir / name).data
    image = image[::-1] if name.endswith(".mask") else image
    pixel_job.expect_image(data_dir / name, image, as_mask=name.startswith("masks"))
