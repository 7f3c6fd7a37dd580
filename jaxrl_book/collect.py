"""Record a saved run's episodes as data: `python -m jaxrl_book.collect --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("collect")
