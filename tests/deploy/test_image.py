"""What the Dockerfile says, held against the programs. tests/trials builds and runs the image."""

import json
import os

from deployment import IMAGE_CONFIG, dockerfile, run

from support.daemon import Daemon


def test_the_image_listens_widely_only_when_told_to(check_options, options_from):
    env = {"POWDERD_CONFIG": str(IMAGE_CONFIG)}
    assert "POWDERD_ALLOW_INSECURE" in check_options(env=env).stderr
    options = options_from(env={**env, "POWDERD_ALLOW_INSECURE": "true"})
    exposed = [f"0.0.0.0:{port}" for port in dockerfile("EXPOSE")[0].split()]
    assert [*options["listen"], options["metrics_listen"]] == exposed


def test_the_health_check_follows_the_daemon(bin_dir, tmp_path_factory):
    (entry_point,) = json.loads(dockerfile("ENTRYPOINT")[0])
    *check, address = json.loads(dockerfile("HEALTHCHECK")[0].partition(" CMD ")[2])
    assert address == f"127.0.0.1:{dockerfile('EXPOSE')[0].split()[0]}"
    env, folder = {**os.environ, "PATH": str(bin_dir)}, tmp_path_factory.mktemp("image")
    # No other test's daemon can take this address over, as it could a port.
    daemon = Daemon(bin_dir / entry_point, folder, "cpu", listen=[f"unix:{folder}/socket"])
    try:
        assert run(*check, daemon.address, env=env).returncode == 0
    finally:
        daemon.stop()
    assert run(*check, daemon.address, env=env).returncode == 1
