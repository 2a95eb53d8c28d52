"""The configuration that a run saves beside its checkpoints, read as plain values."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import yaml

from ..._bridge import File
from ..source import opened, printable
from ..torch_file.checks import RefusalError, listed, naming_file, shown
from ..torch_file.pickles import Reader

MAX_BYTES, MAX_DEPTH, MAX_ITEMS = 256 << 10, 32, 100
_NAMES = ("params/agent.yaml", "agent.yaml", "config.yaml", "config.json", "cfg.json", "cfgs.pkl")
# The folders of a run in which frameworks keep checkpoints.
_INNER = re.compile(r"/(nn|checkpoints|checkpoint_p\d+(/milestones)?)$")


@dataclass(frozen=True)
class Config:
    """A value in a configuration, or None where there is none. YAML's scalars are still text."""

    value: object = None
    file: str = ""
    path: str = ""

    def __bool__(self) -> bool:
        # Isaac Lab writes {} for what was left unset.
        if isinstance(self.value, str | Mapping):
            return self.value not in ({}, "", "null", "~")
        return self.value is not None

    def __getitem__(self, key: str) -> "Config":
        section = self.value if isinstance(self.value, Mapping) else {}
        if "<<" in section and key not in section:
            raise self.refusal("merges another section with <<; write that out")
        return Config(section.get(key), self.file, f"{self.path}.{key}".lstrip("."))

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, Mapping) and key in self.value

    def __str__(self) -> str:
        return f"{shown(self.path)} in {self.file}"

    def refusal(self, cause: str) -> RefusalError:
        return RefusalError(f"{self} {cause}")

    def items(self) -> list["Config"]:
        if self and not isinstance(self.value, list | tuple):
            raise self.refusal("is not a list")
        values = self.value if isinstance(self.value, list | tuple) else ()
        if len(values) > MAX_ITEMS:  # Aliases can repeat a long list in each item of another.
            raise self.refusal(f"has more than the limit of {MAX_ITEMS} items")
        return [Config(value, self.file, f"{self.path}[{i}]") for i, value in enumerate(values)]

    def text(self, default: str = "") -> str:
        if self and not isinstance(self.value, str):
            raise self.refusal("is not text")
        return str(self.value) if self else default

    def flag(self, default: bool = False) -> bool:
        if not self or isinstance(self.value, bool):
            return bool(self.value) if self else default
        if (word := self.text().lower()) not in ("true", "yes", "on", "false", "no", "off"):
            raise self.refusal("is neither true nor false")
        return word in ("true", "yes", "on")

    def number(self, default: float = math.nan) -> float:
        value = self.value if self else default
        try:
            if isinstance(value, str):
                value = value.lower().replace(".inf", "inf")
            if isinstance(value, str | int | float) and not math.isnan(number := float(value)):
                return number
        except (ValueError, OverflowError):
            pass
        raise self.refusal("is not a number")

    def limit(self, default: float = math.inf) -> float:
        if (number := self.number(default)) <= 0:
            raise self.refusal("is not positive")
        return number


def find_config(
    given: File | Mapping[str, object] | None, path: str | None, section: Callable[[Config], Config]
) -> Config:
    """`section` gives the framework's part of a file, which is empty if the file is about something else."""
    if given is not None:
        config = Config(given, "config=") if isinstance(given, Mapping) else _read(given)
        if not section(config):
            raise RefusalError(f"{config.file} is not a configuration of the framework that wrote it")
        return config
    found = [config for config in map(_read, _beside(path)) if section(config)]
    if len(found) > 1:
        names = listed(config.file for config in found)
        raise RefusalError(
            f"several configurations lie beside it; choose one with config= (--config): {names}"
        )
    return found[0] if found else Config()


def _beside(path: str | None) -> Iterator[str]:
    folders = [os.path.dirname(resolve(path)) for resolve in (os.path.abspath, os.path.realpath) if path]
    folders += [_INNER.sub("", folder) for folder in folders]
    files = (os.path.join(folder, name) for folder in folders for name in _NAMES)
    yield from {os.path.realpath(file): file for file in files if os.path.isfile(file)}.values()


def _read(file: File) -> Config:
    with opened(file) as source, naming_file(source):
        if source.size > MAX_BYTES:
            raise RefusalError(f"it is larger than the limit of {MAX_BYTES} bytes for a configuration")
        data = source.read()
        if data.startswith(b"\x80"):
            return Config(_from_genesis(Reader(data, "it").load()), source.name)
        try:
            value = json.loads(data) if source.name.lower().endswith(".json") else yaml.load(data, _Loader)
        except RecursionError:
            raise RefusalError("it is nested too deeply") from None
        except (ValueError, OverflowError, yaml.YAMLError) as error:
            raise RefusalError(f"it is damaged: {printable(' '.join(str(error).split())[:200])}") from None
        return Config(value, source.name)


def _from_genesis(value: object) -> object:
    """Genesis pickles a list of settings. The first are the environment's, and the last are rsl_rl's."""
    match value:
        case [{"clip_actions": limit}, *_, dict(training)]:
            return training | {"clip_actions": limit}
        case [*_, training]:
            return training
    return value


class _Loader(yaml.BaseLoader):  # type: ignore[misc]
    """Makes only text, lists and dicts, whatever the tags say. PyYAML slows down with each open bracket."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            raise RefusalError(f"it is nested deeper than the limit of {MAX_DEPTH}")
        super().fetch_more_tokens()
