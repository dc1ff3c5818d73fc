import tempfile
from pathlib import Path

import pytest
from cli_job import Job
from pixel_job import PixelJob

# The tests of what a scan comes to, and not of the command itself.
SHARED_WITH_PYTHON = {
    *("choosing", "contradictions", "fields", "files", "filters", "images", "inputs", "layouts"),
    *("map_shape", "markers", "masters", "missing", "nexus", "numbers", "real_files"),
    *("image_headers", "image_names", "selection", "virtual", "worker"),
    *("background", "image_values", "metadata", "monitors", "regions", "tables", "urls"),
    *("axes", "sectors"),
}


@pytest.fixture(autouse=True)
def _twin(request, monkeypatch):
    is_shared = request.path.stem.removeprefix("test_cli_") in SHARED_WITH_PYTHON
    monkeypatch.setattr(Job, "has_twin", is_shared)


@pytest.fixture
def job(powder, cpu_daemon, tmp_path):
    """A Job for tests to which the back end makes no difference."""
    return Job(powder, cpu_daemon.address, tmp_path)


@pytest.fixture
def device_job(powder, daemon, tmp_path):
    """A Job on each back end."""
    return Job(powder, daemon.address, tmp_path)


@pytest.fixture
def sockets():
    """A folder short enough for a socket's path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def pixel_job(powder, cpu_daemon, cpu_client, tmp_path):
    """A Job whose results show the pixels themselves."""
    return PixelJob(powder, cpu_daemon.address, tmp_path, cpu_client)


@pytest.fixture
def device_pixel_job(powder, daemon, client, tmp_path):
    """A PixelJob on each back end."""
    return PixelJob(powder, daemon.address, tmp_path, client)
