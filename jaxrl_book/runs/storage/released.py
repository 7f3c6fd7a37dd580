"""Know the files of a report or a sweep from before their folders listed them."""

import re
from pathlib import Path

_OUTPUTS = {
    "results.csv": rb"point,seeds,interquartile_mean,low,high(,diverged,failed)?\n",
    "scores.csv": rb"agent,task,seed,env_steps,score,normalized\n",
    "tasks.csv": rb"task,low,high,source,aggregated\n",
    "aggregates.csv": rb"agent,statistic,estimate,low,high\n",
    "profiles.csv": rb"agent,threshold,estimate,low,high\n",
    "improvement.csv": rb"agent,over,estimate,low,high\n",
    "table.md": rb"(?s)\| Task \|.*\n\| Optimality gap \|[^\n]*\|\n\Z",
    "table.tex": rb"(?s)\\begin\{tabular\}\{lr+\}\n\\toprule\nTask &.*\nOptimality gap &[^\n]*\n"
    rb"\\bottomrule\n\\end\{tabular\}\n\Z",
}


def is_unlisted_output(path: Path) -> bool:
    """Up to 0.2.0, a table is known by its form, and a figure by the table written with it."""
    if path.name in _OUTPUTS:
        beside = path.with_name("sweep.json" if path.name == "results.csv" else "scores.csv")
        return beside.exists() and bool(re.match(_OUTPUTS[path.name], path.read_bytes()))
    table = path.with_suffix(".csv")
    return (
        table.is_file()
        and is_unlisted_output(table)
        and table.read_bytes().count(b"\n") > 1
        and b"Matplotlib" in path.read_bytes()
        and abs(path.stat().st_mtime - table.stat().st_mtime) < 600
    )
