"""`python -m jaxrl_book.plot`."""

from pathlib import Path

from jaxrl_book.cli.flags import Parser
from jaxrl_book.settings.parsing import count


def main(argv: list[str]) -> None:
    parser = Parser("plot", "Draw learning curves, grouped by the settings that differ.")
    parser.add_argument("folders", nargs="+", metavar="DIR", help="Runs, sweeps, or their parents.")
    out_help = "A .png, .svg or .pdf. [curves.png]"
    parser.add_argument("--out", metavar="FILE", type=Path, default="curves.png", help=out_help)
    parser.add_argument("--x", choices=["steps", "time"], default="steps", help="X axis. [steps]")
    window_help = "Episodes in each run's moving average. [20]"
    parser.add_argument("--window", metavar="N", default=20, help=window_help)
    args = parser.parse(argv)

    from jaxrl_book.analysis import curves, figures
    from jaxrl_book.runs.display import Display

    figures.check_path(args["out"])
    window = count("--window", args["window"], at_most=2**31)
    by_time = args["x"] == "time"
    drawn = curves.learning_curves(
        curves.find_runs(args["folders"]), by_time, window, Display().warn
    )
    x_label = "Wall-clock time (s)" if by_time else "Environment steps"
    figures.draw(drawn, x_label, f"Return (mean of {window} episodes)", args["out"])
    print(f"Drew {len(drawn)} curve(s) in {args['out']}")
