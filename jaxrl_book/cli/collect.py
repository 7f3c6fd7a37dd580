"""`python -m jaxrl_book.collect`."""

from jaxrl_book.cli.flags import Parser


def main(argv: list[str]) -> None:
    parser = Parser("collect", "Record a saved run's episodes, as data to learn from.")
    parser.add_argument("run", metavar="DIR", help="Run folder.")
    out_help = "An .npz file with D4RL's keys, or else a new folder for a Minari data set."
    parser.add_argument("--out", metavar="PATH", required=True, help=out_help)
    parser.add_playing(episodes=100)
    noise_help = "Deviation of noise on continuous actions, as a share of half their range. [0]"
    parser.add_argument("--noise", metavar="X", default=0.0, help=noise_help)
    args = parser.parse(argv)

    from jaxrl_book.api import load
    from jaxrl_book.data.reading import read

    run = load(args["run"], env=args["env"], checkpoint=args["checkpoint"], trust="trust" in args)
    how = {"sample": "sample" in args, "epsilon": args["epsilon"], "noise": args["noise"]}
    arrays = run.collect(args["episodes"], args["seed"], out=args["out"], **how)
    print(f"Wrote {args['out']}, with {read(arrays).contents()}")
