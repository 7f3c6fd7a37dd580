import pytest

from benchmarks.harness import publishing


@pytest.fixture
def page(monkeypatch, tmp_path):
    """Where the benchmarks publish."""
    (tmp_path / "docs" / "images").mkdir(parents=True)
    for name in ("ROOT", "RESULTS"):
        monkeypatch.setattr(publishing, name, tmp_path)
    return tmp_path / "docs" / "page.md"
