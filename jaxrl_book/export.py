"""Write a policy that runs where only JAX is installed: `python -m jaxrl_book.export --help`."""

from jaxrl_book.cli.entry import run_command

if __name__ == "__main__":
    run_command("export")
