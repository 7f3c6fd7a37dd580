"""Environment names and spaces, and adapters for gymnax, envpool and gymnasium."""
