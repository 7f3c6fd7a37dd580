"""Write a policy that runs without this library: `python -m jaxrl_book.export --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("export")
