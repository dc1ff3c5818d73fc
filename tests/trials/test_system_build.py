"""The build against the distribution's own libraries. `./run ci` makes it, and runs these."""

import re

from support import ROOT
from support.installs import run


def test_integrates_a_scan_with_the_distributions_libraries(bin_dir, job, tmp_path):
    loaded = re.findall(r"=> (\S+)", run("ldd", bin_dir / "powder", bin_dir / "powderd"))
    assert any("libgrpc++" in path for path in loaded)
    assert all(path.startswith(("/lib", "/usr/lib")) for path in loaded)
    job.check_powder(bin_dir / "powder", tmp_path)


def test_the_client_alone_needs_only_grpc(job, cpu_daemon, scratch):
    build, prefix = scratch / "client", scratch / "prefix"
    settings = ["-DPOWDERD_CLIENT_ONLY=ON", "-DPOWDERD_WERROR=ON", "-DCMAKE_BUILD_TYPE=Debug"]
    run("cmake", "-G", "Ninja", "-S", ROOT, "-B", build, *settings)
    looked_for = (build / "CMakeCache.txt").read_text()
    assert "gRPC_DIR" in looked_for
    assert not re.search("HDF5|CMAKE_CUDA_COMPILER|GTest|TIFF", looked_for)
    run("cmake", "--build", build, "--parallel", 2)
    run("cmake", "--install", build, "--prefix", prefix)
    job.check_example("cmake", prefix, cpu_daemon, scratch)
