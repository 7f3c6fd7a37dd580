"""The residual convolutions of Espeholt et al. (2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl_book.networks.layers import Conv, Style


class ResidualStages(nn.Module):
    """From [N, H, W, channels]. Each stage convolves, halves the image, and has two blocks."""

    channels: tuple[int, ...]
    style: Style = Style()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def convolve(
            x: jax.Array, features: int, name: str, gain: float | None = None
        ) -> jax.Array:
            padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
            return Conv(features, 3, 1, self.style, gain, name=name)(padded)

        for stage, features in enumerate(self.channels):
            x = convolve(x, features, f"conv_{stage}", None if stage else self.style.motion_gain)
            x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
            for block in range(2):
                y = x
                for name in (f"{stage}_{block}_{layer}" for layer in range(2)):
                    y = convolve(self.style.after_conv(y, f"norm_{name}"), features, f"conv_{name}")
                x = x + y
        return self.style.after_conv(x, "norm")
