"""Draw learning curves: `python -m jaxrl_book.plot --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("plot")
