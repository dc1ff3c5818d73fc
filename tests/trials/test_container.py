"""The Dockerfile, built and run by buildah. That needs no container engine, and has no GPU."""

import json
import subprocess

import pytest

from support.installs import run

IMAGE = "localhost/powderd"


@pytest.fixture(scope="module")
def buildah(minimal_system, scratch):
    """The command, with a store of its own in which the minimal system is `localhost/base`."""
    store = ["--root", scratch / "images", "--runroot", scratch / "run", "--storage-driver", "vfs"]
    command = ["env", "BUILDAH_ISOLATION=chroot", "buildah", *store]
    base = run(*command, "from", "scratch").strip()
    run(*command, "add", base, minimal_system.root, "/")
    run(*command, "commit", "--rm", base, "localhost/base")
    return command


@pytest.mark.parametrize("source", ["packages", "clone"])
def test_the_image_serves_a_client(buildah, repository, dist, job, powder, tmp_path, source):
    flags = {
        "packages": ["--build-context", f"packages={dist}"],
        "clone": ["--build-arg", "BACKEND=cpu"],
    }[source]
    recipe = ["--format", "docker", "--file", "deploy/Dockerfile", "--tag", IMAGE]
    base = ["--pull-never", "--build-arg", "BASE=localhost/base"]
    run(*buildah, "build", *recipe, *base, *flags, ".", cwd=repository)
    config = json.loads(run(*buildah, "inspect", "--type", "image", IMAGE))["Docker"]["config"]
    container = run(*buildah, "from", "--pull-never", IMAGE).strip()

    def inside(*command, **env):
        variables = [f"--env={name}={value}" for name, value in env.items()]
        return [str(word) for word in (*buildah, "run", *variables, container, "--", *command)]

    assert run(*inside("id", "-u")) == "10001\n"
    run(*inside("sh", "-c", "test ! -e /src && ! command -v python3"))
    refusal = subprocess.run(inside(*config["Entrypoint"]), capture_output=True, check=False)
    assert refusal.returncode == 2
    assert b"POWDERD_ALLOW_INSECURE" in refusal.stderr

    # buildah shares the host's network, so the daemon stays on loopback. It ends with its input.
    serve = inside(
        *["sh", "-c", '"$@" & read _; kill $!; wait $!', "-", *config["Entrypoint"]],
        POWDERD_LISTEN="127.0.0.1:50051",
        POWDERD_METRICS_LISTEN="off",
    )
    health_check = inside(*config["Healthcheck"]["Test"][1:])
    with subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        assert b"ready\n" in daemon.stdout
        assert "cpu" in run(*health_check)
        powder(*job.flags(tmp_path / "patterns.h5"), "--server", "127.0.0.1:50051")
        daemon.communicate(b"\n")
    assert daemon.returncode == 0
    job.check_result(tmp_path / "patterns.h5")
    assert subprocess.run(health_check, capture_output=True, check=False).returncode == 1
