"""`check --mnn-root`: validates definitions against MNN's FlatBuffers schema."""

import pytest
from support import take_snapshot

from generator.support.paths import OPDEFS

pytestmark = pytest.mark.usefixtures("flatc")


@pytest.fixture
def run_check(cli, mnn_copy):
    return lambda *arguments: cli("check", "--definitions-only", "--target", "cuda", "--mnn-root", mnn_copy, *arguments)


def replace_text(file, old, new):
    assert old in file.read_text("utf-8")
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")


def test_the_definitions_match_and_uncovered_ops_are_listed(run_check, mnn_copy):
    replace_text(mnn_copy / "schema/default/TensorflowOp.fbs", "SILU = 34,", "SILU = 34,\n    MISH = 35,")
    status, output = run_check()
    assert status == 0
    assert "Values of UnaryOpOperation that UnaryOp does not cover: MISH\n" in output
    on_cpu = output.partition("would run on MNN's CPU:")[2].partition("Op types")[0]
    assert "Svd" in on_cpu
    assert "OneHot" not in on_cpu
    assert "Concat" not in on_cpu


def test_an_attribute_of_an_unknown_field_is_reported(run_check, tmp_path):
    text = (OPDEFS / "Range.yaml").read_text().replace("{op: Range}", "{op: Range, table: Range}")
    attribute = "attributes: {first: {type: float, field: start, default: 0}}\n"
    (tmp_path / "Range.yaml").write_text(f"{attribute}replaces: Range\n{text}")
    status, output = run_check("--opdefs", tmp_path)
    assert status == 1
    assert "Range.yaml:1:42: MNN's schema: unknown field of Range 'start'; choose from Tidx" in output


def test_every_kind_of_schema_change_is_reported_in_one_run(run_check, mnn_copy):
    schema = mnn_copy / "schema/default"
    replace_text(schema / "MNN.fbs", "    OneHot", "    OneHotV2")
    replace_text(schema / "MNN.fbs", "    OneHotV2Param", "    OneHotParam")
    replace_text(schema / "MNN.fbs", "    Relu6,\n", "")
    replace_text(schema / "CaffeOp.fbs", "pooledWidth:int;", "pooledWidth:float;")
    replace_text(schema / "CaffeOp.fbs", "common:Convolution2DCommon;", "shared:Convolution2DCommon;")
    replace_text(schema / "CaffeOp.fbs", "samplingRatio:", "samplingRate:")
    replace_text(schema / "TensorflowOp.fbs", "MUL_SILU", "SWIGLU")
    replace_text(schema / "TensorflowOp.fbs", "CropAndResizeMethod", "CropMethod")
    status, output = run_check()
    assert status == 1
    for cause in (
        "unknown op type 'OneHot'; did you mean 'OneHotV2'?",
        "unknown parameter table 'Relu6'",
        "RoiParameters.pooledWidth is number, which this attribute cannot represent",
        "unknown table within Convolution2D 'common'",
        "unknown field of RoiParameters 'samplingRatio'; did you mean 'samplingRate'?",
        "unknown value of BinaryOpOperation 'MUL_SILU'",
        "unknown enumeration 'CropAndResizeMethod'",
    ):
        assert cause in output


def test_an_unreadable_schema_is_an_error(run_check, cli, mnn_copy, tmp_path, monkeypatch):
    assert cli("check", "--ops", "Range", "--mnn-root", tmp_path)[0] == 2
    replace_text(mnn_copy / "schema/default/CaffeOp.fbs", "pooledWidth:int;", "pooledWidth int;")
    status, output = run_check("--ops", "Range")
    assert (status, "CaffeOp.fbs:" in output) == (2, True)
    monkeypatch.setenv("PATH", "")
    assert "flatc not found" in run_check("--ops", "Range")[1]


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        ("{enum: MNN_FORWARD_CUDA, value: 9}", "MNN_FORWARD_CUDA is 2, but 'value' is 9"),
        ("{enum: MNN_FORWARD_USER_2, value: 10}", "unknown enum 'MNN_FORWARD_USER_2'"),
    ],
)
def test_a_forward_type_that_differs_from_the_header_is_rejected(cli, mnn_copy, tmp_path, forward, cause):
    target_file = tmp_path / "cuda.yaml"
    target_file.write_text(
        (OPDEFS / "targets/cuda.yaml").read_text().replace("{enum: MNN_FORWARD_CUDA, value: 2}", forward)
    )
    before = take_snapshot(mnn_copy)
    commands = [(("check", "--definitions-only", "--mnn-root"), 1), (("install",), 2), (("build", "--mnn-root"), 2)]
    for command, expected_status in commands:
        status, output = cli(*command, mnn_copy, "--target", target_file, "--ops", "Range")
        assert status == expected_status
        assert f"cuda.yaml:5:17: MNNForwardType.h: {cause}" in output
    assert take_snapshot(mnn_copy) == before


def test_the_forward_types_of_the_built_in_targets_match_the_header(cli, mnn_copy):
    assert cli("check", "--definitions-only", "--mnn-root", mnn_copy, "--ops", "Range")[0] == 0
