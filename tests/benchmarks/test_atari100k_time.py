"""The time limit of the 100k preset is measured against the release's own code."""

from benchmarks import atari100k_time, atari_runs, report

# Its time is the number given, for the preset given, with nothing compiled beforehand.
STAND_IN = """
import os, pathlib, sys
assert os.environ["JAX_ENABLE_COMPILATION_CACHE"] == "false"
flags = dict(zip(sys.argv[1:], sys.argv[2:]))
assert (flags["--preset"], flags["--env"]) == ("{}", "Boxing") and "--steps=100000" in flags
pathlib.Path(flags["--out"]).write_text("{}")
"""


def test_each_version_trains_its_own_preset(tmp_path, monkeypatch):
    def code_of(version, scratch):
        (package := scratch / "jaxrl_book").mkdir()
        (package / "__init__.py").touch()
        preset, seconds = {"b56cfcb": ("fast", 200), "now": ("100k", 250)}[version]
        (package / "train.py").write_text(STAND_IN.format(preset, seconds))
        return scratch

    def summarize(out):
        return {"training_seconds": int(out.read_text())}

    monkeypatch.setattr(atari100k_time, "code_of", code_of)
    monkeypatch.setattr(atari_runs, "summarize", summarize)
    monkeypatch.setattr(report, "RESULTS", tmp_path)
    monkeypatch.setattr(report, "PAGE", tmp_path / "page.md")
    report.PAGE.write_text("<!-- atari100k_time --><!-- /atari100k_time -->")
    monkeypatch.setattr("sys.argv", ["atari100k_time", "--only", "Boxing", "--cpu", "Z80"])
    atari100k_time.main()
    assert "(Z80) | 200 | 250 | **1.25x** | 2x |\n<!-- /" in report.PAGE.read_text()
