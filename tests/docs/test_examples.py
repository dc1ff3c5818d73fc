"""Runs each page's examples, and the notebook."""

import nbclient
import nbformat
import numpy as np
import pytest
from manual import JOBS, PAGES, examples
from running import readdress

from support import ROOT
from support.daemon import PATIENCE

GRPC_PAGE = ROOT / "docs" / "api.md"
RUNNABLE = [page for page in PAGES if any(not block.excuse for block in examples(page))]


@pytest.mark.parametrize(
    "page", sorted(set(RUNNABLE) - {GRPC_PAGE, *JOBS}), ids=lambda page: page.name
)
def test_the_examples_run(page, run_page):
    run_page(page)


def test_plain_grpcio_gets_pyfais_patterns(run_page):
    import pyFAI

    run_page(GRPC_PAGE)
    ai, method = pyFAI.load("calib.poni"), ("bbox", "csc", "cython")
    expected = [ai.integrate1d(x, 100, method=method).intensity for x in np.load("frames.npy")]
    np.testing.assert_allclose(np.load("patterns.npy"), expected, rtol=1e-6)


def test_the_notebook_runs_again_and_prints_what_it_kept(scratch, monkeypatch):
    def shown(notebook):
        outputs = [out for cell in notebook.cells for out in cell.get("outputs", [])]
        printed = "".join(out.text for out in outputs if out.get("name") == "stdout")
        return printed, sum("image/png" in out.get("data", {}) for out in outputs)

    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", as_version=4)
    kept = shown(notebook)
    assert all(kept)
    nbclient.execute(notebook, timeout=int(PATIENCE))
    assert shown(notebook) == kept


@pytest.mark.parametrize(
    "code",
    [
        "powder status",
        "powder watch bridge",
        "powderd --devices cpu",
        "powderd.Client()",
        "powder status --server elsewhere:50051",
        "powder status --server unix:/run/powderd/grpc.sock",
    ],
)
def test_an_example_that_would_reach_another_daemon_is_refused(code):
    with pytest.raises(ValueError, match=r"address|nothing at"):
        readdress(code, {"gpu1:50051": "127.0.0.1:1"})


@pytest.mark.parametrize("block", ["```bash\nls\n```", "```\nls\n```", "    ls", "- ```sh\n  ls"])
def test_a_block_that_is_neither_run_nor_excused_is_refused(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Do this:\n\n{block}\n")
    with pytest.raises(ValueError, match=r"page\.md"):
        examples(page)
