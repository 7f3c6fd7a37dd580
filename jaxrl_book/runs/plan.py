"""From layers of settings to a checked plan. Nothing here compiles a learner or writes a file."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_book import presets
from jaxrl_book.agents import BUILT_IN, Agent
from jaxrl_book.agents.parts import optimizer
from jaxrl_book.backend import hardware
from jaxrl_book.core.experience import Replayed
from jaxrl_book.envs import obs_options
from jaxrl_book.envs.sources import AtariSource, Source
from jaxrl_book.errors import InputError, require
from jaxrl_book.fingerprints import fingerprint
from jaxrl_book.runners.abstract_shapes import heeds_masks
from jaxrl_book.runners.select import Layout, has_workers
from jaxrl_book.runs.algorithms import Layer, agent_class, algo_name, preset_lookup, split
from jaxrl_book.runs.options import RESUMABLE, RunOptions, resolve_env
from jaxrl_book.runs.storage import config
from jaxrl_book.runs.storage.folder import Origin, RunFolder
from jaxrl_book.runs.trained_start import TrainedStart
from jaxrl_book.runs.trust import remember_as_own
from jaxrl_book.settings import Settings, fields_of
from jaxrl_book.settings.parsing import canonical

Notify = Callable[[str], None]
COLUMNS = ["env_steps", "updates", "wall_seconds", "steps_per_second", "episodes", "mean_return"]
RESERVED_COLUMNS = [*COLUMNS, "policy_lag", "actor_wait", "learner_wait"]


@dataclasses.dataclass(frozen=True)
class Plan:
    agent: Agent
    options: RunOptions
    source: Source
    preset: str = "default"
    start: TrainedStart | None = None

    @property
    def algo(self) -> str:
        return algo_name(type(self.agent)) or config.CUSTOM

    @functools.cached_property
    def layout(self) -> Layout:
        o = self.options
        lag = 0 if o.lockstep else o.max_lag
        return Layout(self.source, o.num_envs, o.actors, o.devices, lag, o.replay_on, self.start)

    def with_trained_start(self, notify: Notify, start: TrainedStart | None = None) -> "Plan":
        """For a run with no checkpoint yet: read what `init_from` names, and check that it fits."""
        if (path := self.options.init_from) is None:
            return self
        start = (
            start
            or self.start
            or TrainedStart.of_folder(path, self.options.init_checkpoint, notify)
        )
        for warning in start.check(self.agent, self.source.codec.spec, self.to_config()):
            notify(warning)
        return dataclasses.replace(self, start=start)

    def to_config(self) -> dict[str, Any]:
        """What `config.toml` holds."""
        options = _savable(self.options, self.options.in_effect())
        if self.layout.is_compiled or has_workers(self.agent):
            options.pop("max_lag", None)
        if self.source.codec.masks:
            options["action_masks"] = True
        if isinstance(self.source, AtariSource):
            protocol = self.source.protocol
            options |= {"sticky_actions": protocol.sticky_actions, "life_loss": protocol.life_loss}
        head = {"algo": self.algo, "env": self.source.name or config.CUSTOM, "preset": self.preset}
        return head | options | {"backend": self.source.backend} | self._agent_config()

    def objects(self) -> dict[str, Any]:
        """The user's own code and data, by the setting that each stands for."""
        saved, cls = self.to_config(), type(self.agent)
        values = vars(self.options) | vars(self.agent) | {"env": self.source.given}
        marked = {name: values.get(name) for name, x in saved.items() if config.is_custom(x)}
        return marked | ({} if cls in BUILT_IN else {"algo": cls})

    def write_setup(self, folder: RunFolder) -> None:
        objects = {name: fingerprint(thing) for name, thing in self.objects().items()}
        remember_as_own(settings := self.to_config())
        folder.write_setup(self.source.codec, Origin(settings, objects, self.source.identity, {}))

    def changes(self) -> dict[str, Any]:
        """The settings that a resume may have changed, as `config.toml` holds them."""
        options = {name: getattr(self.options, name) for name in RESUMABLE}
        return _savable(self.options, options) | {"horizon": self.agent.horizon}

    def schedules_at(self, steps: int) -> str:
        horizon = self.agent.horizon or self.options.steps
        progress = min(steps / horizon, 1.0)
        words = f"Schedules are at {progress:.0%} of their horizon of {horizon:,} steps"
        if isinstance(self.agent.optimizer, str):
            words += (
                f", where the learning rate is {float(optimizer.rate(self.agent, progress)):.3g}"
            )
        if horizon < self.options.steps:
            return (
                f"{words}. To stretch them over the whole run, set horizon to {self.options.steps}."
            )
        return f"{words}."

    def warnings(self) -> list[str]:
        """Settings that are allowed, but will not do what they seem to."""
        agent, found = self.agent, self.source.warnings()
        stalls = isinstance(agent.optimizer, str) and agent.final_rate_fraction == 0
        if stalls and agent.horizon is not None and agent.horizon < self.options.steps:
            found.append(
                f"The learning rate is 0 from step {agent.horizon:,} on, so no weight will move "
                f"after that. To go on learning, give --horizon {self.options.steps}."
            )
        if has_workers(agent) and type(agent).update is not Agent.update:
            found.append(
                f"{type(agent).__name__}.update is never called: its workers take the gradient of "
                f"`loss`, and `apply` applies it. Override those."
            )
        if self.source.codec.masks and not heeds_masks(
            agent, self.layout.abstract_shapes(agent).train
        ):
            found.append(
                f"{type(agent).__name__}.act never reads timestep.action_mask, so it will take "
                f"illegal actions. See masked.rule_out, or give --no-action-masks."
            )
        return found + [card for card in [hardware.unused_card()] if card]

    def _agent_config(self) -> dict[str, Any]:
        """A Python object that is the class's own default comes back with the class."""
        fields, values = fields_of(type(self.agent)), self.agent.in_effect()
        return {
            name: value
            for name, value in _savable(self.agent, values).items()
            if not (config.is_custom(value) and values[name] is fields[name].default)
        }

    def check(self) -> None:
        if any(np.ndim(leaf) for leaf in jax.tree.leaves(self.agent)):
            raise InputError("a run takes one value for each setting; for several, use sweep")
        threaded = bool(self.options.actors) and not self.layout.is_compiled
        if self.options.lockstep and not self.options.actors:
            raise InputError("lockstep has no effect without actors")
        if "max_lag" in self.options.given() and (has_workers(self.agent) or not threaded):
            raise InputError("max_lag has no effect on an asynchronous agent's workers")
        if self.options.env_processes > self.options.num_envs:
            raise InputError(f"env_processes must be at most num_envs, {self.options.num_envs}")
        if self.options.keep_checkpoints < 2 <= jax.process_count():
            raise InputError("a cluster needs keep_checkpoints of 2, to have one that all share")
        self.options.eval_selection.check(self.source.codec.spec)
        if self.options.eval_every:
            self.source.require_separate_copies()
        self.layout.check(self.agent)
        if taken := set(self.layout.abstract_shapes(self.agent).metric_names) & set(
            RESERVED_COLUMNS
        ):
            raise InputError(f"metrics.csv has its own {min(taken)!r}; rename the agent's metric")

    def notices(self) -> list[str]:
        needs, notices = self.agent.experience, [self.layout.describe_replay(self.agent)]
        notices += obs_options.in_words(self.source.codec)
        if self.options.lockstep:
            notices.append(hardware.unrepeatable_kernels())
        if isinstance(needs, Replayed) and needs.warmup >= self.options.steps:
            notices.append(
                f"The run ends within warmup_steps ({needs.warmup:,}), so it will not learn."
            )
        return [notice for notice in notices if notice]


def _savable(settings: Settings, values: dict[str, Any]) -> dict[str, Any]:
    fields = fields_of(type(settings))
    return {name: config.savable(name, x, fields[name].annotation) for name, x in values.items()}


def make_plan(
    agent: str | Agent,
    env: Any,
    preset: str = "default",
    layers: Sequence[Layer] = (),
    notify: Notify = lambda _: None,
    source: Source | None = None,
) -> Plan:
    """Class defaults, then the preset, then the agent's given fields, then `layers` in order."""
    require("agent", agent, str | Agent, "a name, or an instance such as DQN()")
    cls = agent_class(agent) if isinstance(agent, str) else type(agent)
    own = {} if isinstance(agent, str) else agent.given()
    agent_layers, run_layers = zip(*(split(cls, layer) for layer in (own, *layers)), strict=True)
    for layer in agent_layers:
        cls.check_each(layer)  # before the environment, which is slow to load
    asynchronous = has_workers(cls() if isinstance(agent, str) else agent)
    asked = RunOptions.layered({"actors": 1} if asynchronous else {}, *run_layers)
    preset_for = preset_lookup(cls, preset)
    source = source or resolve_env(env, asked, bool(asked.actors) and not asynchronous, notify)

    family = presets.family(source.codec.spec)
    agent_defaults, run_defaults = split(cls, preset_for(family))
    life_loss = run_defaults.pop("life_loss", None)
    if isinstance(source, AtariSource) and asked.life_loss is None and life_loss is not None:
        protocol = dataclasses.replace(source.protocol, life_loss=life_loss)
        source = dataclasses.replace(source, protocol=protocol)
    options = RunOptions.layered(*run_layers, preset=run_defaults)
    if source.fixed_streams:
        options = options.replace(actors=asked.actors)
    if "num_envs" not in asked.given():
        options = options.replace(num_envs=source.fixed_streams or _envs_per_actor(options))
    if options.log_every is None:
        options = options.replace(log_every=min(max(1, options.steps // 100), 2**30))
    resolved = cls.layered(*agent_layers, preset=agent_defaults)
    if resolved.horizon is None:
        resolved = resolved.replace(horizon=options.steps)
    return Plan(resolved, options, source, canonical(preset))


def _envs_per_actor(options: RunOptions) -> int:
    """Share a preset's environments among the actors, rounding up until the devices can too."""
    actors = options.actors or 1
    unit = options.devices // math.gcd(actors, options.devices)
    wanted = max(options.num_envs, options.env_processes * actors)
    return -(-wanted // (actors * unit)) * unit
