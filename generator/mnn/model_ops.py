"""Finds the commands that MNN lowers a model to, and those that a plug-in reports as unsupported."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from generator.mnn.converter import ConvertedModel
from generator.mnn.log_parser import parse_fallbacks
from generator.mnn.record import record_run
from generator.support.errors import UserError


def count_lowered_types(model: ConvertedModel, inputs: Mapping[str, str]) -> Counter[str]:
    """Counts the commands of each op type in a run on `inputs`. A command in a loop counts once."""
    commands = record_run(model, None, "high", inputs, "types").commands
    return Counter(op_type for _, op_type in {(command.name, command.op_type) for command in commands})


def find_fallbacks(model: ConvertedModel, plugin: Path, inputs: Mapping[str, str]) -> Counter[str] | None:
    """Returns each command that falls back to the CPU, with the reason, or None if `plugin` cannot run here."""
    try:
        return parse_fallbacks(record_run(model, plugin, "high", inputs, "nothing").log)
    except UserError:  # there is no device, or it was built for another release than the installed wheel
        return None
