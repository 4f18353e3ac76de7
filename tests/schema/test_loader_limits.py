"""For any file content, the loader succeeds or reports a diagnostic, within limits on memory and CPU time."""

import os
import random
import subprocess
import sys

import pytest
import yaml
from support import ROOT

from generator.codegen.renderer import Renderer
from generator.frontend.op_parser import parse_definition, read_definition
from generator.frontend.registry import load_targets
from generator.frontend.target_parser import load_target
from generator.schema.code_rules import load_library_names
from generator.support.errors import UserError
from generator.support.paths import OPDEFS

RESOURCE_LIMIT_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (256 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from generator.cli.main import main
sys.exit(main(["list", "--opdefs", sys.argv[1]]))
"""
HEAD = "name: Big\nfamily: map\nmnn: {op: Threshold, table: ELU}\nreference: x\n"
MAP = HEAD + "inputs: {x: float}\noutput: float\n"
NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
OVERSIZED_INPUTS = {
    "size": ("#" * 70000, "limit of 64 KiB"),
    "nesting": ("[" * 65000, "deeper than the limit of 16"),
    "aliases": (NESTED_ALIASES, "limit of 20,000 values"),
    "long_aliases": (f"a: &a {'x' * 30000}\nb: [{'*a, ' * 5000}]", "or 256 KiB"),
    "cycle": ("a: &a [*a]", "no anchor '&a' ends before"),
    "types": (
        HEAD + f"types: {{{''.join(f'{t}: [float, int32, int8, uint8], ' for t in 'ABCDEFGHIJKL')}}}\n"
        f"inputs: {{{''.join(f'x{t}: {t}, ' for t in 'ABCDEFGHIJKL')}}}\noutput: A\ncompute: xA\n",
        "more than 1,024 combinations",
    ),
    "keys": (MAP + "compute: x\n" + "".join(f"k{n}: 1\n" for n in range(6000)), "these are the first 200"),
    "names": (MAP + "compute: " + "+".join(f"n{n}" for n in range(9000)), "unknown name 'n0'"),
    "python": (MAP.replace("reference: x", "reference: " + "(" * 30000) + "compute: x\n", "not valid Python"),
    "comments": (MAP + "compute: y " + "/* " * 20000, "unknown name 'y'"),
    "digits": (MAP + "compute: x\ntolerance: " + "1" * 60000 + "x", "expected a number"),
}

FRAGMENTS = [*"[]{}:,-&*!|>'\"#\n \t?%\\\0T1x.", "\ufeff", "：", "é", "&a ", "*a", "!!set ", "like: ", "...", "1e999"]  # noqa: RUF001
VALUES = [None, [], {}, [[]], {"a": {}}, -1, 0, 2**40, 0.5, True, "", "T?", "T...", "float", "x", "axes", "While"]


def test_oversized_input_is_rejected_within_resource_limits(tmp_path):
    for name, (text, _) in OVERSIZED_INPUTS.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "Big.yaml").write_text(text)
    for name, (_, cause) in OVERSIZED_INPUTS.items():
        result = subprocess.run(
            [sys.executable, "-c", RESOURCE_LIMIT_SCRIPT, tmp_path / name], cwd=ROOT, capture_output=True, text=True
        )
        assert (result.returncode, cause in result.stderr) == (2, True), name + result.stderr[-300:]


def test_a_pipe_is_not_read(cli, tmp_path):
    os.mkfifo(tmp_path / "Pipe.yaml")
    assert "Pipe.yaml:1:1: this is not a file" in cli("list", "--opdefs", tmp_path)[1]


def mutate_text(rng, text):
    position = rng.randrange(len(text))
    return text[:position] + "".join(rng.choices(FRAGMENTS, k=rng.randrange(4))) + text[position + rng.randrange(12) :]


def mutate_structure(rng, text, other):
    """Still valid YAML: a value is dropped, renamed, or replaced, perhaps by one from another file."""

    def list_slots(value):
        keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
        return [item for key in keys for item in [(value, key), *list_slots(value[key])]]

    document = yaml.load(text, yaml.CBaseLoader)
    for _ in range(rng.randint(1, 2)):
        container, key = rng.choice(list_slots(document) if rng.random() < 0.6 else [(document, k) for k in document])
        donor, name = rng.choice(list_slots(yaml.load(other, yaml.CBaseLoader)))
        mutation = rng.randrange(4)
        if mutation == 0:
            del container[key]
        elif mutation == 1 and isinstance(container, dict):
            container[str(name)] = donor[name] if rng.random() < 0.5 else container.pop(key)
        else:
            container[key] = donor[name] if mutation == 2 else rng.choice(VALUES)
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MNN_OPGEN_FUZZ_SEEDS", "2"))))
def test_a_mutated_file_renders_or_is_rejected_with_a_diagnostic(tmp_path, seed):
    rng, library, renderer = random.Random(seed), load_library_names(None), Renderer()
    sources, file, (cuda,) = sorted(OPDEFS.rglob("*.yaml")), tmp_path / "damaged.yaml", load_targets(requested=["cuda"])
    outcomes = set()
    for _ in range(300):
        source = rng.choice(sources)
        text, other = source.read_text(), rng.choice(sources).read_text()
        file.write_text(mutate_text(rng, text) if rng.random() < 0.3 else mutate_structure(rng, text, other))
        try:
            if source.parent.name == "targets":
                renderer.render_backend(load_target(file), [])
            elif not (op := parse_definition(read_definition(file), library)).spec.calls:
                renderer.render_backend(cuda, [op])
            outcomes.add("loaded")
        except UserError as error:
            assert ".yaml:" in str(error), file.read_text()
            outcomes.add("rejected")
    assert outcomes == {"loaded", "rejected"}
