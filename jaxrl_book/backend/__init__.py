"""The machine: devices, clusters, memory, and what XLA must be told. No algorithm needs it."""
