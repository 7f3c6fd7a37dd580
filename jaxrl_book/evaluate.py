"""Score or record a saved run: `python -m jaxrl_book.evaluate --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("evaluate")
