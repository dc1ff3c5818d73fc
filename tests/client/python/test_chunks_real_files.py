"""powderd.chunks on the files of real detectors."""

import warnings

import h5py
import numpy as np
import pytest
import scipy.sparse

import powderd
from powderd import FrameStatus
from support.reference import assert_sums, random_matrix

pytestmark = pytest.mark.usefixtures("slowness")


def test_every_real_file_gives_the_pixels_of_h5py(routed_client, data_dir):
    patterns = ("dectris_*", "eiger*", "hdfgroup_*")
    paths = [path for each in patterns for path in (data_dir / "frames").glob(each)]
    assert len(paths) >= 9
    for path in paths:
        with warnings.catch_warnings():
            if path.name.startswith("hdfgroup"):  # In tiles.
                warnings.simplefilter("ignore")
            scan = powderd.chunks(path, frames=slice(2))
        with h5py.File(path) as file:
            dataset = file[scan.name.partition("::")[2]]
            frames = dataset[:2] if dataset.ndim == 3 else dataset[()][np.newaxis]
        # Every 97th pixel and the last few, which keeps the matrix small.
        pixels = frames[0].size
        used = np.union1d(np.arange(0, pixels, 97), np.arange(pixels - 9, pixels))
        some = random_matrix(np.random.default_rng(0), (1, len(used)), 50).tocoo()
        matrix = scipy.sparse.csc_matrix((some.data, (some.row, used[some.col])), (50, pixels))
        geometry = routed_client.register_matrix(matrix, shape=scan.shape[1:])
        result = geometry.integrate(scan, dummy=False)
        routed_client.delete_geometry(geometry)
        assert not result.errors, path
        assert_sums(result.sum_signal, matrix, frames)


@pytest.mark.parametrize(
    ("location", "absent", "shape"),
    [
        ("layout_dls_nxmx_vds_dangling.nxs", "Therm_6_2_000001.h5", (4362, 4148)),
        ("layout_eiger2_9m_master_dangling.h5", "example_1_data_000001.h5", (3262, 3108)),
        ("layout_eiger_9m_master_dangling.h5", "dectris_eiger_data_000001.h5", (3269, 3110)),
        (
            "layout_esrf_bliss/ma4500_demoh5.h5::demoh5_dataset_2.1",
            "demoh5_dataset/scan0002/marana_0000.h5",
            (2048, 2048),
        ),
    ],
)
def test_real_files_whose_data_is_absent_name_it(data_dir, location, absent, shape):
    scan = powderd.chunks(f"{data_dir}/frames/{location}")
    assert scan.shape[1:] == shape and len(scan) > 0
    assert [path.endswith(absent) for path in scan.absent_files] == [True]
    found = [why for ((_, why),) in scan._pieces(1 << 20)]
    assert len(found) == len(scan)
    assert all(why.status == FrameStatus.MISSING and absent in why.cause for why in found)
