"""Two published agents on Atari 100k, and a measure of computation that compares them with ours."""

from typing import NamedTuple

GAMES = """Alien Amidar Assault Asterix BankHeist BattleZone Boxing Breakout ChopperCommand
CrazyClimber DemonAttack Freeway Frostbite Gopher Hero Jamesbond Kangaroo Krull KungFuMaster
MsPacman Pong PrivateEye Qbert RoadRunner Seaquest UpNDown""".split()  # noqa: SIM905

# The means of 100 runs a game, in the order of GAMES, by Agarwal et al. (2021).
_DRQ = """865.2 137.8 579.6 763.6 232.9 10165.3 9.0 19.8 844.6 21539.0 1321.5 20.3 1014.2 621.6
4167.9 349.1 1088.4 4402.1 11467.4 1218.1 -9.1 3.5 1810.7 11211.4 352.3 4324.5"""
_SPR = """841.9 179.7 565.6 962.5 345.4 14834.1 35.7 19.6 946.3 36700.5 517.6 19.3 1170.7 660.6
5858.6 366.5 3617.4 3681.6 14783.2 1318.4 -5.4 86.0 866.3 12213.1 558.1 10859.2"""


class ScoreAndCost(NamedTuple):
    interquartile_mean: float  # of the single runs
    samples_per_step: int
    network: str = "nature"


def _by_game(scores: str) -> dict[str, float]:
    return dict(zip(GAMES, map(float, scores.split()), strict=True))


MEANS = {"DrQ(ε)": _by_game(_DRQ), "SPR": _by_game(_SPR)}
AGENTS = {"DrQ(ε)": ScoreAndCost(0.280, 32), "SPR": ScoreAndCost(0.337, 64)}


def multiply_adds(network: str) -> int:
    """In one pass of an Atari observation through this torso."""
    from jaxrl_book.envs.atari import SIDE, STACK
    from jaxrl_book.networks.torsos import ARCHITECTURES

    architecture, side, channels, total = ARCHITECTURES[network], SIDE, STACK, 0
    for features, size, stride in architecture.convolutions:
        side = (side - size) // stride + 1
        total, channels = total + side**2 * size**2 * channels * features, features
    (hidden,) = architecture.hidden_sizes
    return total + side**2 * channels * hidden
