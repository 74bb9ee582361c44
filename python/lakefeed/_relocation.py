"""The options of a relocation, which are the same on one machine and on Spark."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypedDict

from lakefeed._program import Command, Place, Settings, flags
from lakefeed.errors import ConfigError


class RelocateOptions(TypedDict, total=False):
    """Each is the flag of that name."""

    current_only: bool
    skip_missing_history: bool
    data_only: bool
    yes: bool
    table_format: str
    as_: str
    transfers: int
    bandwidth: str
    storage: Settings
    from_storage: Settings
    to_storage: Settings
    catalog: str
    catalog_options: Settings
    map_paths: Mapping[Place, Place]


def relocate_command(
    source: Place, destination: Place, options: RelocateOptions, env: Mapping[str, str] | None
) -> Command:
    if unknown := options.keys() - RelocateOptions.__annotations__.keys():
        raise ConfigError(f"relocate has no option {min(unknown)}; it has {', '.join(RelocateOptions.__annotations__)}")
    singular = {"catalog_options": "catalog_option", "map_paths": "map_path"}
    words = flags(json=True, **{singular.get(name, name): value for name, value in options.items()})
    return Command("relocate", words, [os.fspath(source), os.fspath(destination)], env=env or {})
