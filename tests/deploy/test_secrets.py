"""Secrets stay out of commits and images, wherever they are made."""

import re
import shutil

import pytest
from deployment import DEPLOY, output_of

from support import ROOT

FOLDERS = ["secrets", "deploy/secrets", "my keys", "server/beam line/certs"]


@pytest.fixture
def clone(tmp_path):
    """Has the project's .gitignore, one source file, and secrets."""
    shutil.copy(ROOT / ".gitignore", tmp_path)
    for folder in FOLDERS:
        (tmp_path / folder).parent.mkdir(parents=True, exist_ok=True)
        output_of(DEPLOY / "make-secrets", tmp_path / folder)
    for name in ("server/main.cc", ".env", "deploy/.env", "deploy/.env.old"):
        (tmp_path / name).touch()
    return tmp_path


def untracked(folder):
    output_of("git", "init", "--quiet", folder)
    listing = ["ls-files", "--others", "--exclude-per-directory=.gitignore"]
    return output_of("git", "-C", folder, *listing).splitlines()


def test_git_ignores_them(clone):
    assert untracked(clone) == [".gitignore", "server/main.cc"]
    for folder in FOLDERS:  # As when the files are copied elsewhere.
        (clone / folder / ".gitignore").unlink()
    assert untracked(clone) == [".gitignore", "server/main.cc"]


def test_git_ignores_them_in_another_repository(tmp_path):
    output_of(DEPLOY / "make-secrets", tmp_path / "keys")
    (tmp_path / "notes").touch()
    assert untracked(tmp_path) == ["notes"]


def test_the_image_does_not_get_them(clone):
    def expression(pattern):
        """Docker's patterns start at the root, and take in all that is below a match."""
        assert re.fullmatch(r"(\*\*/)?(?!.*\*\*)[\w.*/-]+", pattern), "beyond this test"
        return re.escape(pattern).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*") + "(/.+)?"

    lines = (ROOT / ".dockerignore").read_text().splitlines()
    ignored = "|".join(expression(line) for line in lines if line and not line.startswith("#"))
    files = (path for path in clone.rglob("*") if path.is_file() and path.name != ".gitignore")
    names = (str(path.relative_to(clone)) for path in files)
    assert [name for name in names if not re.fullmatch(ignored, name)] == ["server/main.cc"]
