"""`python -m jaxrl_book.export`."""

from pathlib import Path

from jaxrl_book.cli.flags import Parser


def main(argv: list[str]) -> None:
    parser = Parser("export", "Write a run's greedy policy as ONNX, or as a jax.export program.")
    parser.add_argument("run", metavar="DIR", help="Run folder.")
    formats = "File to write: ONNX if it ends in .onnx, or else a jax.export program."
    parser.add_argument("--out", metavar="FILE", required=True, help=formats)
    parser.add_checkpoint()
    parser.add_trust()
    args = parser.parse(argv)

    import jax

    from jaxrl_book.api import load
    from jaxrl_book.deploy.policy_files import is_onnx, read_exported

    run = load(args["run"], checkpoint=args["checkpoint"], trust="trust" in args)
    path = Path(args["out"]).expanduser()
    run.export(path)
    if is_onnx(path):  # which has said what it wrote
        return
    program = read_exported(path)
    inputs = jax.tree.unflatten(program.in_tree, [x.str_short() for x in program.in_avals])[0]
    outputs, names = "action", ["obs", "action_mask"]
    if len(inputs) > 2:
        outputs, names = "action, memory", ["obs", "reward", "first", "memory", "action_mask"]
    names = names[: len(inputs)]
    print(f"Wrote the policy of step {int(run.state.steps):,} to {path}. To use it:\n")
    print(f"    policy = jax.export.deserialize(bytearray(open({str(path)!r}, 'rb').read()))")
    print(f"    {outputs} = policy.call({', '.join(names)})\n")
    for name, shape in zip(names, inputs, strict=True):
        print(f"{name}: {shape}")
