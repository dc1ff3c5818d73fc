"""A minimal Debian made by debootstrap, and commands inside it."""

import os
import re
import shutil
from pathlib import Path

from support.installs import run

USER = "1000:1000"
# How this machine reaches the package indexes, which the new system must do likewise.
NETWORK_FILES = ("/etc/hosts", "/etc/resolv.conf", "/etc/pip.conf")
NETWORK_VARIABLES = {
    name: value
    for name, value in os.environ.items()
    if re.fullmatch("(?i)(https?|no)_proxy|PIP_INDEX_URL|CONDA_FORGE_MIRROR", name)
}
# The mounts end with the command, so the folder can be deleted safely.
ENTER = """
for folder in dev proc sys; do mount --rbind "/$folder" "$0/$folder"; done
exec chroot "$@"
"""


class NewSystem:
    def __init__(self, root):
        self.root = root
        self.home = root / "home/user"

    @classmethod
    def bootstrap(cls, root):
        """It has only what Debian requires, and none of the libraries that powderd uses."""
        run("unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", root)
        for name in filter(os.path.exists, NETWORK_FILES):
            shutil.copy(name, root / name[1:])
        authorities = Path("/usr/local/share/ca-certificates")
        shutil.copytree(authorities, root / authorities.relative_to("/"), dirs_exist_ok=True)
        run("chroot", root, "useradd", "--create-home", "--uid", 1000, "user")
        return cls(root)

    def copy(self, root):
        run("cp", "--archive", self.root, root)
        return NewSystem(root)

    def install(self, *packages):
        install = f"apt-get install --yes --no-install-recommends {' '.join(packages)}"
        self.run(f"apt-get update && {install}", user="0:0")

    def give(self, *paths):
        """Copies files or folders to the user's home."""
        run("cp", "--recursive", *paths, self.home)
        run("chown", "--recursive", USER, self.home)

    def run(self, script, user=USER):
        """The output and the errors of a shell script that must succeed."""
        env = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/home/user", **NETWORK_VARIABLES}
        shell = [f"--userspec={user}", self.root, "bash", "-ec", f"exec 2>&1; cd; {script}"]
        return run("unshare", "--mount", "sh", "-ec", ENTER, self.root, *shell, env=env)
