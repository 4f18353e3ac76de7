import pytest
from support import take_snapshot

from generator.cli.main import main
from generator.codegen.renderer import Renderer
from generator.frontend.op_parser import parse_definition, read_definition
from generator.frontend.registry import load_ops, load_targets
from generator.schema.code_rules import load_library_names
from generator.support.diagnostics import DefinitionError
from generator.support.paths import OPDEFS

VALID_DEFINITION = """\
name: Twice
family: map
mnn: {op: Threshold}
types: {T: [float, int32]}
inputs: {x: T}
output: T
compute: x + x
reference: 2 * x
"""


LIBRARY = load_library_names(None)


def load_definition(file):
    return parse_definition(read_definition(file), LIBRARY)


@pytest.fixture(scope="module")
def existing_output(tmp_path_factory):
    out, ops = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("ops")
    (ops / "Twice.yaml").write_text(VALID_DEFINITION)
    assert main(["--out", str(out), "--opdefs", str(ops), "--target", "cuda"]) == 0
    return out, take_snapshot(out)


def render_definition(directory):
    return Renderer().render_backend(load_targets(requested=["cuda"])[0], load_ops([directory], ["Twice"]))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("compute:", "comptue:", 7, "unknown key 'comptue'; did you mean 'compute'?"),
        ("family: map", "family: mop", 2, "unknown family 'mop'; did you mean 'map'?"),
        ("output: T\n", "", 1, "the key 'output' is missing"),
        ("compute: x + x\n", "", 1, "the key 'compute' is missing"),
        ("output: T", "output: T\noutput: T", 7, "'output' is given twice; the first is on line 6"),
        ("int32]", "int64]", 4, "unknown type 'int64'"),
        ("{x: T}", "{x: U}", 5, "unknown type 'U'"),
        ("{x: T}", "{x: int32}", 6, "no input has type T"),
        ("{x: T}", "{x: T, class: T}", 5, "the name 'class' is reserved"),
        ("{x: T}", "[x]", 5, "expected 'key: value' pairs"),
        ("Twice", "../Twice", 1, "'../Twice' is not allowed here"),
        ("Twice", "Copy", 1, "use the name 'Copy' themselves"),
        ("Twice", "Select", 1, "the name Select is already in use"),
        ("Threshold", "Select", 3, "MNN's Select is already defined"),
        ("Threshold", "Select", 3, "to replace it, add 'replaces: Select'"),
        ("family", "replaces: Selct\nfamily", 2, "did you mean 'Select'?"),
        ("{x: T}", '{x: T, y: "T?"}', 6, "no optional input"),
        ("family: map", "family: scan", 7, "unknown key 'compute'"),
        ("x + x", "x > 0 ? x : 0", 7, "not valid YAML"),
        ("x + x", "!x", 7, "quote text that starts with '!'"),
        ("x + x", "", 7, "the value is missing"),
        ("x + x", "x + i", 7, "the index 'i' exists only"),
        ("2 * x", "2 * (x", 8, "not valid Python"),
        ("2 * x", "|\n  y = x\n  return y +", 10, "not valid Python"),
        ("2 * x", "2 * x\ntolerance: tight", 9, "expected a number"),
        ("2 * x", "2 * x\nattributes: {a: {type: float, default: 1, field: a}}", 9, "a field needs its table"),
        ("2 * x", "2 * x\nexamples: [{y: [3]}]", 9, "unknown key 'y'"),
        ("2 * x", "2 * x\nlike: Twice", 9, "unknown definition 'Twice'"),
        ("2 * x", "2 * x\nrole: sum", 9, "has 2 of its output's type as inputs"),
        ("x + x", "x * a\nrole: activation\nattributes: {a: {type: float, default: 1}}", 8, "its input alone"),
        ("Threshold", "Threshold, weights: stored", 3, "can have stored weights"),
        ("x + x", "{float: fmaxf(x, x), int: x}", 7, "quote text that has a comma in it"),
        ("x + x", "x + （x）", 7, "type its ASCII form"),  # noqa: RUF001
        ("inputs", "\tinputs", 5, "not valid YAML"),
    ],
)
def test_an_invalid_definition_names_file_line_and_cause_and_changes_nothing(
    cli, existing_output, tmp_path, old, new, line, cause
):
    file, (out, before) = tmp_path / "Twice.yaml", existing_output
    file.write_text(VALID_DEFINITION.replace(old, new))
    status, output = cli("--out", out, "--opdefs", tmp_path, "--target", "cuda")
    assert status == 2
    assert f"{file}:{line}:" in output
    assert cause in output
    assert take_snapshot(out) == before


def test_an_operation_cannot_have_settings_of_its_own(tmp_path):
    text = (OPDEFS / "GridSample.yaml").read_text().replace("{taps: 1,", "{settings: {zeroOutside: false}, taps: 1,")
    (tmp_path / "GridSample.yaml").write_text(text)
    with pytest.raises(DefinitionError, match=r"GridSample.yaml:21:\d+: unknown key 'settings'"):
        load_definition(tmp_path / "GridSample.yaml")


def test_every_invalid_file_is_reported_in_one_run(cli, tmp_path):
    (tmp_path / "a.yaml").write_text("")
    (tmp_path / "b.yaml").write_bytes(b"name: A\n# caf\xe9\n")
    (tmp_path / "c.yaml").write_text("[" * 5000)
    (tmp_path / "d.yaml").write_text("#" * 70000)
    status, output = cli("list", "--opdefs", tmp_path)
    assert status == 2
    for expected in ("a.yaml:1:1: the file is empty", "b.yaml:2:1: not UTF-8", "c.yaml:1:", "limit of 64 KiB"):
        assert expected in output


@pytest.mark.parametrize(
    "data",
    [
        VALID_DEFINITION.encode("utf-8-sig"),
        VALID_DEFINITION.encode("utf-16"),
        VALID_DEFINITION.replace("\n", "\r\n").encode(),
        ("# 两倍\n---\n" + VALID_DEFINITION.replace("x + x", "x + x;  # 加法")).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "comments"],
)
def test_encoding_line_endings_and_comments_do_not_change_the_output(tmp_path, data):
    for name, content in (("clean/Twice.yaml", VALID_DEFINITION.encode()), ("as saved/两倍 1.yml", data)):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(content)
    assert render_definition(tmp_path / "as saved") == render_definition(tmp_path / "clean")


def test_yaml_does_not_retype_values(tmp_path):
    attributes = "attributes: {on: {type: int, default: 010}, no: {type: float, default: 1e-5}}\n"
    (tmp_path / "Twice.yml").write_text(VALID_DEFINITION + attributes)
    header = render_definition(tmp_path)["execution/kernel/TwiceKernels.hpp"]
    assert "int32_t on = 10;" in header
    assert "float no = 1e-05f;" in header


def test_strings_are_escaped_in_comments_and_literals(tmp_path):
    text = 'summary: "one\\n#error two \\\\"\nattributes: {a: {type: int, default: 1}}\nrequire: {a > 0: say "no" \\}\n'
    (tmp_path / "Twice.yaml").write_text(VALID_DEFINITION + text)
    tree = render_definition(tmp_path)
    assert "// one #error two\nclass" in tree["execution/TwiceExecution.hpp"]
    assert r'require(a > 0, "say \"no\" \\")' in tree["execution/plan/TwicePlan.hpp"]


def test_loading_evaluates_nothing(tmp_path):
    marker_file = tmp_path / "witness"
    (tmp_path / "Twice.yaml").write_text(VALID_DEFINITION.replace("2 * x", f"open({str(marker_file)!r}, 'w')"))
    assert "execution/TwiceExecution.cu" in render_definition(tmp_path)
    assert not marker_file.exists()


def test_like_inherits_the_keys_that_a_definition_omits(tmp_path):
    (tmp_path / "Mine.yaml").write_text(
        "name: Mine\nlike: Convolution\nmnn: {op: Dilation2D, table: Convolution2D, format: NC4HW4}\n"
        "settings: {high: 1}\n"
    )
    base, mine = load_ops([tmp_path], ["Convolution", "Mine"])
    assert (mine.attributes, mine.variants[0].test.reference, mine.summary) == (
        base.attributes,
        base.variants[0].test.reference,
        "",
    )
    assert mine.spec.settings == base.spec.settings | {"high": "1"}
