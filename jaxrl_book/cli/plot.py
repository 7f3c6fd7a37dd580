"""`python -m jaxrl_book.plot`."""

from pathlib import Path

from jaxrl_book.cli.flags import Parser
from jaxrl_book.errors import InputError
from jaxrl_book.runs.display import warn
from jaxrl_book.settings.parsing import count


def main(argv: list[str]) -> None:
    parser = Parser("plot", "Draw learning curves, grouped by the settings that differ.")
    parser.add_folders()
    parser.add_trust()
    out_help = "A .png, .svg or .pdf. [curves.png]"
    parser.add_argument("--out", metavar="FILE", type=Path, help=out_help)
    parser.add_argument("--x", choices=["steps", "time"], default="steps", help="X axis. [steps]")
    y_help = "Training return, evaluation, or any column of metrics.csv. [return, unless offline]"
    parser.add_argument("--y", metavar="WHAT", help=y_help)
    window_help = "Values in each run's moving average. [20 for return, and otherwise 1]"
    parser.add_argument("--window", metavar="N", help=window_help)
    args = parser.parse(argv)

    from jaxrl_book.analysis import curves, experiments, figures

    figures.check_path(out := args.get("out", Path("curves.png")).expanduser())
    if "out" not in args and out.exists() and figures.MAKER.encode() not in out.read_bytes():
        raise InputError(f"{out} was not drawn by this command; to replace it, give --out {out}")
    runs = experiments.find_runs(args["folders"])
    what = args["y"] if "y" in args else curves.usual_metric(runs)
    what = {"evaluations": "evaluation"}.get(what, what)
    window = count("--window", args.get("window", 20 if what == "return" else 1), at_most=2**31)
    by_time = args["x"] == "time"
    labels = experiments.labels_by_run(args["folders"], args["labels"])
    drawn = curves.learning_curves(runs, by_time, window, warn, what, labels)
    y_label = {"return": "Return", "evaluation": "Evaluation return"}.get(what, what)
    if what == "return":
        y_label += f" (mean of {window} episodes)"
    elif window > 1:
        y_label += f" (mean of {window})"
    steps = "Updates" if curves.are_offline(runs) else "Environment steps"
    x_label = "Wall-clock time (s)" if by_time else steps
    figures.draw(drawn, x_label, y_label, out)
    print(f"Drew {len(drawn)} curve(s) in {out}")
