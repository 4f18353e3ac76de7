"""Finds the op and target definitions that a command uses."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from generator.frontend.op_parser import get_container_type, parse_definition, read_definition
from generator.frontend.target_parser import load_target
from generator.model.op import OpDef, format_mnn_op
from generator.model.target import Target
from generator.schema.code_rules import load_library_names
from generator.schema.yaml_node import Node
from generator.schema.yaml_reader import list_yaml_files
from generator.support.diagnostics import DiagnosticCollector, SourceFile
from generator.support.errors import UserError, format_unknown_name, require_known_names
from generator.support.paths import OPDEFS


def _list_directories(opdefs: Sequence[Path]) -> list[Path]:
    for directory in opdefs:
        if not directory.is_dir():
            raise UserError(f"{directory}: there is no such directory")
    return list({directory.resolve(): directory for directory in (OPDEFS, *opdefs)}.values())


def get_file_stamps(opdefs: Sequence[Path], templates: Sequence[Path], files: Sequence[Path] = ()) -> object:
    """Returns a hashable value that changes with any of `files`, or any definition or template in the directories."""
    paths = [path for root in opdefs for each in (root, root / "targets") for path in list_yaml_files(each)]
    stamps = []
    for path in (*paths, *files, *sorted(path for root in templates for path in root.rglob("[!.]*.*"))):
        with suppress(OSError):  # an editor may be replacing it
            status = path.stat()
            stamps.append((path, status.st_mtime_ns, status.st_size))
    return tuple(stamps)


def load_ops(
    opdefs: Sequence[Path] = (), names: Sequence[str] | None = None, templates: Path | None = None
) -> list[OpDef]:
    """Returns the built-in ops and those in `opdefs`, sorted by name. Reports the errors of all files at once."""
    library, collector, roots = load_library_names(templates), DiagnosticCollector(), []
    for path in (path for directory in _list_directories(opdefs) for path in list_yaml_files(directory)):
        with collector.collect_errors():
            roots.append(read_definition(path))
    replaced = _resolve_overrides(roots, collector)
    ops = []
    for root in roots:
        with collector.collect_errors():
            op = parse_definition(root, library)  # a replaced definition must be valid too
            ops += [] if root.source in replaced else [op]
    collector.raise_if_any()
    ops = [_link_op(op, ops, collector) for op in ops]
    collector.raise_if_any()
    require_known_names("op", names or (), [op.name for op in ops])
    return sorted((op for op in ops if names is None or op.name in names), key=lambda op: op.name)


def _resolve_overrides(roots: Sequence[Node], collector: DiagnosticCollector) -> set[SourceFile]:
    """Returns the files that others replace, and reports conflicts. It works on unvalidated files."""
    named_roots = [(name, root) for root in roots if (name := root.get("name"))]
    replaced = set()
    for _, root in named_roots:
        if requested := root.get("replaces"):
            others = [name for name, other in named_roots if other is not root and other.source not in replaced]
            with collector.collect_errors():
                requested.as_choice("op", [name.raw for name in others])
                replaced.add(next(name.source for name in others if name.raw == requested.raw))
    owners: dict[object, Node] = {}
    for name, root in (each for each in named_roots if each[1].source not in replaced):
        keys: list[tuple[object, Node, str]] = [(name.raw.lower(), name, f"the name {name.raw} is already in use")]
        if mnn_op := root.get("mnn", "op"):
            mnn_type = get_container_type(root)
            message = f"MNN's {format_mnn_op(mnn_op.raw, mnn_type)} is already defined"
            keys.append(((mnn_op.raw, mnn_type, bool(root.get("mnn", "format"))), mnn_op, message))
        for key, node, message in keys:
            if (owner := owners.setdefault(key, name)) is not name:
                advice = f"to replace it, add 'replaces: {owner.raw}'"
                collector.add(node.location, f"{message}, at {owner.location}; {advice}")
                break
    return replaced


def _link_op(op: OpDef, ops: Sequence[OpDef], collector: DiagnosticCollector) -> OpDef:
    """Resolves the references of `op` to the others in `ops`."""
    callees = {}
    for call in op.spec.calls:
        candidates = {each.name: each for each in ops if each.family == call.family}
        if call.op in candidates:
            callees[call.op] = candidates[call.op]
        else:
            collector.add(call.location, format_unknown_name(f"{call.family} op", call.op, candidates))
    packed_ops = (each for each in ops if each.packed and (each.mnn.op, each.mnn.type) == (op.mnn.op, op.mnn.type))
    return replace(op, callees=callees, packed_op=None if op.packed else next(packed_ops, None))


def load_targets(opdefs: Sequence[Path] = (), requested: Sequence[str] | None = None) -> list[Target]:
    """`requested` has names or paths of target definitions. The default is every known target."""
    collector, known = DiagnosticCollector(), {}
    for path in (path for directory in _list_directories(opdefs) for path in list_yaml_files(directory / "targets")):
        with collector.collect_errors():
            target = load_target(path)
            known[target.name] = target
    collector.raise_if_any()
    if requested is None:
        return list(known.values())
    require_known_names("target", (name for name in requested if not Path(name).is_file()), known)
    return [known.get(name) or load_target(Path(name)) for name in dict.fromkeys(requested)]
