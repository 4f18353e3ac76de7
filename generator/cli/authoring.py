"""`new`, `schema` and `path`: the starting points for writing a definition."""

import json
import re
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from generator.cli.flags import Options, flag
from generator.families import FAMILIES
from generator.frontend.op_schema import OP_NAME_PATTERN, build_definition_schema
from generator.frontend.registry import load_ops
from generator.frontend.target_schema import build_target_schema
from generator.schema.rules import JsonSchema
from generator.schema.yaml_node import IDENTIFIER_PATTERN
from generator.support.diagnostics import DefinitionError
from generator.support.errors import UserError, format_unknown_name, require_known_names
from generator.support.files import write_atomically
from generator.support.paths import OPDEFS, TEMPLATES
from generator.support.templates import find_templates, get_new_name

SCHEMA_FILE = "definition.schema.json"


class NewOptions(Options):
    name: str = flag(metavar="NAME", positional=True)
    family: str = flag("default: %(default)s", default="map")
    mnn_op: str | None = flag("its OpType in MNN's schema; default: NAME", "TYPE")
    opdefs: Path = flag("default: %(default)s", "DIR", default="opdefs")
    templates: Path | None = flag("that the directory's other definitions need", "DIR")


def run_new(options: NewOptions) -> int:
    name, directory, mnn_op = options.name, options.opdefs, options.mnn_op or options.name
    if not re.fullmatch(OP_NAME_PATTERN, name) or not re.fullmatch(IDENTIFIER_PATTERN, mnn_op):
        raise UserError("an op's name is a capital letter, then up to 63 letters or digits; an MNN type may have _ too")
    require_known_names("family", [options.family], FAMILIES)
    file = directory / f"{name}.yaml"
    if file.exists() or file.is_symlink():
        raise UserError(f"{file} already exists")

    text = (OPDEFS / "starters" / f"{options.family}.yaml").read_text("utf-8")
    text = text.replace("name: Starter", f"name: {name}").replace("op: Starter", f"op: {mnn_op}")
    directories = [directory] if directory.is_dir() else []
    candidates = [op for op in load_ops(directories, None, options.templates) if op.mnn.type in (None, name)]
    existing = next((op for op in candidates if op.mnn.op == mnn_op and op.packed == ("NC4HW4}" in text)), None)
    if existing and options.mnn_op:
        text = text.replace("\nfamily:", f"\nreplaces: {existing.name}\nfamily:")
        print(f"It replaces {existing.name}, which currently implements MNN's {mnn_op}.")
    with TemporaryDirectory() as scratch:
        Path(scratch, file.name).write_text(text, "utf-8")
        try:
            load_ops([*directories, Path(scratch)], None, options.templates)
        except DefinitionError as error:
            causes = "; ".join(re.sub(r"; [^;]*add 'replaces: .*", "", each.message) for each in error.diagnostics)
            advice = f". To replace {existing.name}, pass --mnn-op {mnn_op}" if existing and not options.mnn_op else ""
            raise UserError(f"{name} cannot be added: {causes}{advice}") from error

    write_atomically(file, f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}".encode())
    if not (directory / SCHEMA_FILE).exists():
        write_atomically(directory / SCHEMA_FILE, _format_schema(build_definition_schema()).encode())
    verify = ["python", "-m", "generator", "verify", "--opdefs", str(directory), "--ops", name]
    print(f"Wrote {file}. Try it with:\n  {shlex.join(verify)}")
    return 0


class SchemaOptions(Options):
    of_target: bool = flag("that of a target definition instead")


def run_schema(options: SchemaOptions) -> int:
    print(_format_schema(build_target_schema() if options.of_target else build_definition_schema()), end="")
    return 0


class PathOptions(Options):
    name: str = flag("such as opdefs/ReLU.yaml or templates/cmake/MnnOpgen.cmake", "FILE", positional=True)


def run_path(options: PathOptions) -> int:
    files = (each for directory in (OPDEFS, TEMPLATES) for each in (directory, *directory.rglob("*")))
    known = {each.relative_to(TEMPLATES.parent).as_posix(): each for each in files}
    for name, file in find_templates(None).items():
        known[f"templates/{name}"] = known[f"templates/{name}.j2"] = file
    if (name := options.name.rstrip("/")) not in known:
        new_name = get_new_name(name.removeprefix("templates/"))
        raise UserError(f"{name} is now templates/{new_name}" if new_name else format_unknown_name("file", name, known))
    print(known[name])
    return 0


def _format_schema(document: JsonSchema) -> str:
    return json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", **document}, indent=1) + "\n"
