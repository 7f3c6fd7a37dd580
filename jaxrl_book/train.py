"""Train an agent: `python -m jaxrl_book.train --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("train")
