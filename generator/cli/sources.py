"""The default command, `check` and `list`, which need no compiler or GPU."""

import textwrap
from pathlib import Path

from generator.cli.flags import flag
from generator.cli.options import SelectionOptions
from generator.cli.watch import WatchOptions
from generator.codegen.op_table import format_op_tables
from generator.codegen.renderer import Renderer, SourceTree
from generator.codegen.writer import list_changes, update_directory
from generator.frontend.registry import load_targets
from generator.mnn.checkout import Checkout
from generator.mnn.conformance import check_forward_type, find_schema_mismatches, find_uncovered_names
from generator.mnn.schema import read_schema
from generator.model.op import OpDef


class GenerateOptions(WatchOptions, SelectionOptions):
    out: Path = flag("default: %(default)s", "DIR", default="generated")
    target: list[str] | None = flag("repeatable; default: all", "NAME_OR_FILE")


class CheckOptions(GenerateOptions):
    mnn_root: Path | None = flag("also validate them against this checkout's schema", "DIR")
    definitions_only: bool = flag("do not check the output")


def _render_trees(options: GenerateOptions, ops: list[OpDef]) -> dict[Path, SourceTree]:
    """Renders every target in memory, so that an error leaves the output untouched."""
    renderer, targets = Renderer(options.templates), load_targets(options.opdefs, options.target)
    return {options.out / target.name: renderer.render_backend(target, ops) for target in targets}


def run_generate(options: GenerateOptions) -> int:
    for directory, tree in _render_trees(options, options.select_ops()).items():
        written_count = update_directory(directory, tree, print)
        print(f"{directory}: {len(tree)} files, {written_count} written")
    return 0


def run_check(options: CheckOptions) -> int:
    ops = options.select_ops()
    trees = _render_trees(options, ops)
    conforms = options.mnn_root is None or _check_mnn_schema(options.mnn_root, options, ops)
    if options.definitions_only:
        print("The definitions are valid.")
        return int(not conforms)
    stale = [change for directory, tree in trees.items() for change in list_changes(directory, tree)]
    for change in stale:
        state = "no longer generated" if change.new is None else "stale" if change.path.exists() else "missing"
        print(f"{change.path}: {state}")
    if stale:
        print("The definitions are valid, but the output is not current: run 'python -m generator'.")
    else:
        print(f"The definitions are valid, and {options.out} is current.")
    return int(bool(stale) or not conforms)


def _check_mnn_schema(root: Path, options: CheckOptions, ops: list[OpDef]) -> bool:
    targets, schema = load_targets(options.opdefs, options.target), read_schema(root)
    for heading, names in find_uncovered_names(ops, schema).items():
        print(textwrap.fill(f"{heading}: {', '.join(names)}", 110, subsequent_indent="    "))
    mismatches = list(dict.fromkeys(each for op in ops for each in find_schema_mismatches(op, schema)))
    mismatches += filter(None, (check_forward_type(target, Checkout(root)) for target in targets))
    print("", *mismatches, sep="\n")
    print(f"The definitions {'do not fit' if mismatches else 'fit'} the schema of {root}.")
    return not mismatches


def run_list(options: SelectionOptions) -> int:
    print(format_op_tables(options.select_ops(), load_targets(options.opdefs)))
    return 0
