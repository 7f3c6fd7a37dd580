"""Which algorithms have each named preset."""

from jaxrl_book.presets.paper import PAPER
from jaxrl_book.presets.plain import Table
from jaxrl_book.presets.quick import ATARI_100K_C51, FAST_C51, GPU_C51
from jaxrl_book.presets.reference import PARALLEL_PPO, REFERENCE

NAMED: dict[str, dict[str, Table]] = {
    "reference": REFERENCE,
    "fast": {"c51": FAST_C51},
    "100k": {"c51": ATARI_100K_C51},
    "gpu": {"c51": GPU_C51},
    "paper": PAPER,
    "reference_parallel": {"ppo": PARALLEL_PPO},
}
