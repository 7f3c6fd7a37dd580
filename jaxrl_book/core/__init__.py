"""Types and array maths. Nothing here knows of networks, environments or files."""
