"""Train over seeds and a grid of settings: `python -m jaxrl_book.sweep --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("sweep")
