"""`python -m jaxrl_book.export`."""

from pathlib import Path

from jaxrl_book.cli.flags import Parser


def main(argv: list[str]) -> None:
    parser = Parser("export", "Write a run's greedy policy as a jax.export program.")
    parser.add_argument("run", metavar="DIR", help="Run folder.")
    parser.add_argument("--out", metavar="FILE", required=True, help="File to write.")
    parser.add_checkpoint()
    parser.add_trust()
    args = parser.parse(argv)

    import jax

    from jaxrl_book.api import load

    run = load(args["run"], checkpoint=args["checkpoint"], trust="trust" in args)
    path = Path(args["out"]).expanduser()
    run.export(path)
    program = jax.export.deserialize(bytearray(path.read_bytes()))
    inputs = jax.tree.unflatten(program.in_tree, [x.str_short() for x in program.in_avals])[0]
    remembers = len(inputs) > 2
    names = ("obs", *("reward", "first", "memory") * remembers, "action_mask")[: len(inputs)]
    print(f"Wrote the policy of step {int(run.state.steps):,} to {path}. To use it:\n")
    print(f"    policy = jax.export.deserialize(bytearray(open({str(path)!r}, 'rb').read()))")
    print(f"    action{', memory' * remembers} = policy.call({', '.join(names)})\n")
    for name, shape in zip(names, inputs, strict=True):
        print(f"{name}: {shape}")
