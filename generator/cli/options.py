"""Flags that several commands share, and the selection of ops from them."""

import re
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from generator.cli.flags import Names, Options, flag
from generator.frontend.registry import load_ops
from generator.mnn.converter import ConvertedModel, open_model
from generator.mnn.log_parser import PRECISIONS
from generator.model.op import OpDef
from generator.support.errors import UserError
from generator.support.paths import get_default_mnn_root

target_flag = partial(flag, help="default: %(default)s", metavar="NAME_OR_FILE", default="cuda")
precision_flag = partial(flag, "default: %(default)s", choices=list(PRECISIONS), default="high")
mnn_root_flag = partial(flag, "MNN's sources; default: $MNN_ROOT", "DIR", default=get_default_mnn_root)


class DefinitionOptions(Options):
    ops: Names | None = flag("only these ops", action="extend")
    opdefs: list[Path] = flag("definitions in addition to the built-in ones", "DIR", default=list)
    templates: Path | None = flag("templates that override the built-in ones", "DIR")

    def load_ops(self) -> list[OpDef]:
        return load_ops(self.opdefs, self.ops, self.templates)


class CaseOptions(DefinitionOptions):
    cases: Names | None = flag("only these cases")
    types: Names | None = flag("only these data types, such as float16")


class SelectionOptions(DefinitionOptions):
    for_model: Path | None = flag("only the ops that a .mnn or .onnx file uses", "MODEL")
    input: list[str] = flag("such as x=1x3x224x224 or x=image.npy", "NAME=SHAPE|FILE", default=list)

    def parse_model_inputs(self) -> dict[str, str]:
        """Returns the shape or file that `--input` gives for each input name."""
        inputs = {}
        for text in self.input:
            if not (match := re.fullmatch(r"(.+?)=(\d+(?:x\d+)*|.+\.npy)", text)):
                raise UserError(f"--input {text}: expected NAME=1x3x224x224 or NAME=FILE.npy")
            inputs[match[1]] = match[2]
        return inputs

    def select_ops(self, model: ConvertedModel | None = None) -> list[OpDef]:
        """Returns the ops of `--ops` and `--for-model`, or else all. `model` is that file, if already converted."""
        ops = self.load_ops()
        if self.for_model is None:
            return ops
        from generator.mnn.model_ops import count_lowered_types  # deferred, since it imports NumPy

        inputs = self.parse_model_inputs()
        with nullcontext(model) if model else open_model(self.for_model) as converted:
            used = count_lowered_types(converted, inputs)
        ops = load_ops(self.opdefs, None, self.templates) if self.ops else ops
        missing = [f"{name} ({count})" for name, count in sorted(used.items()) if all(op.mnn.op != name for op in ops)]
        print(f"{self.for_model} uses {', '.join(op.name for op in ops if op.mnn.op in used)}.", file=sys.stderr)
        print(f"Types with no definition, which fall back to the CPU: {', '.join(missing) or 'none'}.", file=sys.stderr)
        return [op for op in ops if op.mnn.op in used or op.name in (self.ops or ())]
