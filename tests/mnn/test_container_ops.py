"""Definitions of Extra and Plugin ops, which MNN distinguishes by a `type` string."""

from functools import partial

import pytest

from generator.frontend.registry import load_ops
from generator.support.diagnostics import DefinitionError


def write_definition(directory, name, mnn, scale=2):
    (directory / f"{name}.yaml").write_text(
        f"name: {name}\nfamily: map\nmnn: {{{mnn}}}\ninputs: {{x: float}}\noutput: float\n"
        f"compute: {scale} * x\nreference: {scale} * x\n"
    )


@pytest.fixture(scope="module")
def container_plugin(build_test_plugin, tmp_path_factory):
    """The Plugin definition is only compiled, because MNN's wheel is built without MNN_WITH_PLUGIN."""
    directory = tmp_path_factory.mktemp("opdefs")
    write_definition(directory, "Doubled", "op: Extra", 2)
    write_definition(directory, "Tripled", "op: Extra, type: my.domain::times_3", 3)
    write_definition(directory, "Quadrupled", "op: Plugin, type: Doubled", 4)
    return build_test_plugin(ops=load_ops([directory]))


@pytest.fixture
def check_extra_op(run_scenario, container_plugin):
    from scenarios.single_run import run_extra_op  # the other tests of this file do not need MNN

    return partial(run_scenario, run_extra_op, container_plugin)


@pytest.mark.parametrize(("extra_type", "scale"), [("Doubled", 2), ("my.domain::times_3", 3)])
def test_each_type_runs_its_own_definition(check_extra_op, extra_type, scale):
    assert "[opgen] gpu Extra" in check_extra_op(extra_type, scale)


def test_a_type_without_a_definition_is_unsupported(check_extra_op):
    """MNN's CPU backend has no Extra op either, so the run fails."""
    with pytest.raises(AssertionError, match='cpu Extra "t1": no definition has the type "Tripled"'):
        check_extra_op("Tripled", 3)


def test_two_definitions_of_one_type_conflict(tmp_path):
    write_definition(tmp_path, "First", "op: Extra")
    write_definition(tmp_path, "Second", "op: Extra, type: First")
    with pytest.raises(DefinitionError, match=r'Second.yaml:3:11: MNN\'s Extra "First" is already defined'):
        load_ops([tmp_path])


def test_only_a_container_op_has_a_type(tmp_path):
    write_definition(tmp_path, "First", "op: Threshold, type: First")
    with pytest.raises(DefinitionError, match=r"First.yaml:3:28: only Extra and Plugin ops have a 'type'"):
        load_ops([tmp_path])


def test_new_adds_a_second_extra_op_without_replacing_the_first(cli, tmp_path):
    for name in ("First", "Second"):
        assert cli("new", name, "--family", "map", "--mnn-op", "Extra", "--opdefs", tmp_path)[0] == 0
    assert [op.mnn.type for op in load_ops([tmp_path]) if op.mnn.op == "Extra"] == ["First", "Second"]
