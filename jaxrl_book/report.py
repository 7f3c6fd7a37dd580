"""Sum up runs over seeds and tasks: `python -m jaxrl_book.report --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("report")
