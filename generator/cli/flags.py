"""Declares command-line flags as dataclass fields. A field's type selects how argparse parses the flag."""

from argparse import ArgumentParser, ArgumentTypeError
from dataclasses import dataclass, field
from inspect import get_annotations
from pathlib import Path
from typing import Any, dataclass_transform

type Names = list[str]  # comma-separated
type Count = int  # at least 1


def _parse_names(text: str) -> Names:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise ArgumentTypeError("the list is empty")
    return names


def _parse_count(text: str) -> Count:
    if not text.strip().removeprefix("+").isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected an integer of at least 1, but got {text!r}")
    return int(text)


_SETTINGS_BY_TYPE: dict[Any, dict[str, Any]] = {
    bool: {"action": "store_true"},
    str: {},
    int: {"type": int},
    float: {"type": float},
    Path: {"type": Path},
    Count: {"type": _parse_count, "metavar": "N"},
    Names: {"type": _parse_names, "metavar": "A,B"},
    list[str]: {"action": "append"},
    list[Path]: {"type": Path, "action": "append"},
}


def flag(help: str | None = None, metavar: str | None = None, *, positional: bool = False, **settings: Any) -> Any:
    """Declares a field of `Options`. `settings` go to `add_argument`; a callable `default` is called at each parse."""
    settings |= {"metavar": metavar} if metavar else {}
    return field(metadata={"help": help, "positional": positional, **settings})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(flag,))
class Options:
    """Every subclass is a frozen dataclass. `--help` lists the flags of its bases first, from the last base."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True)

    @classmethod
    def add_flags(cls, parser: ArgumentParser) -> None:
        for base in reversed(cls.__mro__):
            for name, annotation in get_annotations(base).items():
                if settings := dict(vars(base)["__dataclass_fields__"][name].metadata):
                    implied = next(each for key, each in _SETTINGS_BY_TYPE.items() if annotation in (key, key | None))
                    if callable(settings.get("default")):
                        settings["default"] = settings["default"]()
                    spelling = name if settings.pop("positional") else f"--{name.replace('_', '-')}"
                    parser.add_argument(spelling, **implied | settings)
