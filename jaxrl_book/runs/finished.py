"""Diagnose a run that has finished, from the files in its folder."""

import numpy as np

from jaxrl_book.runners.evaluation import GREEDY
from jaxrl_book.runs.diagnosis import diagnose
from jaxrl_book.runs.plan import Plan
from jaxrl_book.runs.storage.folder import RunFolder


def diagnosis_of(
    plan: Plan, folder: RunFolder, episodes: dict[str, np.ndarray] | None = None
) -> str | None:
    """None if nothing is clearly wrong, if the user's rule stopped it, or if its log is gone."""
    summary, episodes = folder.read_summary(), episodes or folder.episodes.read()
    if "stopped_by" in summary or not episodes or plan.layout.is_offline:
        return None
    evaluation = summary.get("evaluation") or {}
    curve = episodes["env_steps"], episodes["return"], summary["env_steps"]
    greedy = evaluation.get("returns", ()) if plan.options.eval_selection == GREEDY else ()
    lengths = episodes["length"].tolist()
    return diagnose(*curve, greedy, plan.options.init_from is not None, lengths)
