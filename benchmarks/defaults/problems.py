"""Three problems in the units that their engineers would use, with nothing scaled for learning.

Each has a hand-made `controller`, from a batch of observations to a batch of actions.
"""

from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_book import JaxEnv


def _readings(size: int) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)


class StockOrdering(JaxEnv):
    """Order 0 to 6 pallets each day, to sell from the day after next.

    The observation is the units in stock, the units on their way, and the weekday. A day costs
    about 5,000, nearly all of it rent and goods that no policy can avoid.
    """

    observation_space, action_space, time_limit = _readings(3), gym.spaces.Discrete(7), 91
    PALLET, CAPACITY = 50.0, 1_500.0  # units
    DEMAND = np.array([110, 120, 130, 150, 200, 240, 100], np.float32)  # the mean of each weekday
    RENT, DELIVERY = 2_000.0, 200.0
    PRICE, RUSH_PRICE, STORAGE = 18.0, 30.0, 0.5  # for a unit; what is short is bought in a rush

    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        stock = jax.random.uniform(key, minval=200, maxval=400).round()
        state = jnp.array([stock, 0.0, 0.0])
        return state, state, {}

    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        stock, on_the_way, weekday = state
        mean = jnp.asarray(self.DEMAND)[weekday.astype(int)]
        demand = jnp.maximum(0, mean * (1 + 0.25 * jax.random.normal(key))).round()
        left, short = jnp.maximum(0, stock - demand), jnp.maximum(0, demand - stock)
        order = action * self.PALLET
        cost = self.RENT + self.DELIVERY * (order > 0) + self.PRICE * order
        cost += self.STORAGE * left + self.RUSH_PRICE * short
        state = jnp.array([jnp.minimum(left + on_the_way, self.CAPACITY), order, (weekday + 1) % 7])
        return state, state, -cost, False, False, {}

    def controller(self, obs: np.ndarray) -> np.ndarray:
        """Order in bulk once the stock would barely last until an order came."""
        stock, on_the_way, weekday = obs.T
        needed = self.DEMAND[(weekday.astype(int)[:, None] + np.arange(3)) % 7].sum(1)
        spare = stock + on_the_way - needed
        pallets = np.clip(np.round((250 - spare) / self.PALLET), 0, 6)
        return np.where(spare < 25, pallets, 0).astype(np.int32)


class HeatedTank(JaxEnv):
    """Hold a stirred tank at 353 K with a heater of 0 to 5,000 W, while its cold feed drifts.

    The observation is the liquid's and the heater's temperatures (K), the pressure (Pa) and the
    feed (kg/s). A step of 10 s earns at most 0.001. Too much pressure shuts the plant down.
    """

    observation_space, time_limit = _readings(4), 200
    action_space = gym.spaces.Box(0.0, 5_000.0, (1,), np.float32)
    SECONDS, SHUTDOWN = 10.0, 250_000.0  # s, Pa
    TARGET, AMBIENT = 353.0, 293.0  # K
    LIQUID, HEATER = 21_000.0, 3_000.0  # heat capacities, J/K
    CONTACT, LOSS = 100.0, 5.0  # from the heater to the liquid, and from that to the room, W/K
    SPECIFIC_HEAT, FEEDS = 4_186.0, (0.002, 0.008)  # J/(kg K), kg/s

    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        low, high = jnp.array([[315.0, 340.0], self.FEEDS]).T
        liquid, feed = jax.random.uniform(key, (2,), minval=low, maxval=high)
        state = jnp.array([liquid, liquid, self._pressure(liquid), feed])
        return state, state, {}

    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        (liquid, heater, _, feed), watts = state, action[0]
        passed = self.CONTACT * (heater - liquid)
        heater += self.SECONDS * (watts - passed) / self.HEATER
        liquid += self.SECONDS * (passed - self._cooling(liquid, feed)) / self.LIQUID
        feed = jnp.clip(feed + 0.0003 * jax.random.normal(key), *self.FEEDS)
        product = 0.001 / (1 + ((liquid - self.TARGET) / 2) ** 2)
        electricity = 4e-9 * watts * self.SECONDS
        pressure = self._pressure(liquid)
        state = jnp.array([liquid, heater, pressure, feed])
        return state, state, product - electricity, pressure > self.SHUTDOWN, False, {}

    def controller(self, obs: np.ndarray) -> np.ndarray:
        """Feed-forward, and proportional control that counts the heat still in the heater."""
        liquid, heater, _, feed = obs.T
        steady = self._cooling(self.TARGET, feed)
        in_the_heater = self.HEATER * (heater - liquid - steady / self.CONTACT) / self.LIQUID
        return np.clip(steady + 1_000 * (self.TARGET - liquid - in_the_heater), 0, 5_000)[:, None]

    def _cooling(self, liquid: Any, feed: Any) -> Any:
        return (self.LOSS + self.SPECIFIC_HEAT * feed) * (liquid - self.AMBIENT)

    def _pressure(self, liquid: jax.Array) -> jax.Array:
        """Of the air and the water vapour together."""
        return 101_325 * (1 + jnp.exp(4_890 * (1 / 373.15 - 1 / liquid)))


class BatteryDispatch(JaxEnv):
    """Discharge, rest or charge a site's battery each hour, for a week.

    The observation is the stored energy (kWh), the hour, the price (per MWh), the load (kW), and
    two flags that are each up 1% to 2% of the time: a storm warning, and the outage that follows
    it. An hour's bill is about 5, and an hour of outage with an empty battery costs about 200.
    """

    observation_space, action_space, time_limit = _readings(6), gym.spaces.Discrete(3), 168
    DISCHARGE, REST, CHARGE = range(3)
    CAPACITY, POWER, EFFICIENCY = 200.0, 50.0, 0.9  # kWh, kW, and the share that charging stores
    LOST_LOAD = 5.0  # for a kWh
    STORM_CHANCE, WARNING_HOURS, OUTAGE_HOURS = 0.005, 3, 3

    def reset(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        return *self._hour(jnp.float32(self.CAPACITY / 2), jnp.int32(0), jnp.int32(0), key), {}

    def step(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, ...]:
        stored, hour, price, load, storm = state
        is_out = self._is_out(storm)
        # In an outage the battery serves the site, whatever was asked of it.
        asked = jnp.where(is_out, -load, (action - self.REST) * self.POWER)
        flow = jnp.clip(asked, -stored, (self.CAPACITY - stored) / self.EFFICIENCY)
        cost = (load + flow) * jnp.where(is_out, self.LOST_LOAD, price / 1_000)
        stored += jnp.where(flow > 0, self.EFFICIENCY * flow, flow)
        storm_key, hour_key = jax.random.split(key)
        begins = jax.random.bernoulli(storm_key, self.STORM_CHANCE)
        storm = jnp.where(storm > 0, storm - 1, begins * (self.WARNING_HOURS + self.OUTAGE_HOURS))
        return *self._hour(stored, (hour + 1) % 24, storm, hour_key), -cost, False, False, {}

    def controller(self, obs: np.ndarray) -> np.ndarray:
        """Buy low and sell high, but fill up on a warning."""
        _, _, price, _, warning, _ = obs.T
        charges, sells = (price < 80) | (warning > 0), price > 180
        return np.select([charges, sells], [self.CHARGE, self.DISCHARGE], self.REST)

    def _hour(self, stored: Any, hour: Any, storm: Any, key: jax.Array) -> tuple[Any, Any]:
        """The state and its observation. `storm` counts down the hours to its end."""
        peak, noise = jnp.cos(2 * jnp.pi * (hour - 17) / 24), jax.random.normal(key, (2,))
        price, load = 130 + 80 * peak + 20 * noise[0], 40 + 8 * peak + 3 * noise[1]
        obs = jnp.array([stored, hour, price, load, storm > self.OUTAGE_HOURS, self._is_out(storm)])
        return (stored, hour, price, load, storm), obs

    def _is_out(self, storm: jax.Array) -> jax.Array:
        return (storm > 0) & (storm <= self.OUTAGE_HOURS)
