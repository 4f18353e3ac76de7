"""`install` and `uninstall` on a copy of an MNN checkout."""

import re

import pytest
from support import ROOT, take_snapshot

import generator.mnn.install
from generator.frontend.registry import load_ops

INSTALL_MODES = {"drop-in": ["cuda"], "cuda": ["cuda", "--whole"], "musa": ["musa"], "hip": ["hip"]}


def find_registered_types(root):
    pattern = r"(?m)^[\w ]*CreatorRegister<.*OpType_(\w+)"
    files = (root / "source/backend/cuda/execution").rglob("*.c*")
    return [name for path in files for name in re.findall(pattern, path.read_text("utf-8"))]


def drop_modes(states):
    return {path: state and state[0] for path, state in states.items()}


def parse_changes(output):
    return [line for line in output.splitlines() if line[0].islower()]


@pytest.mark.parametrize("mode", INSTALL_MODES)
def test_install_has_a_dry_run_and_is_idempotent_and_reversible(cli, mnn_copy, mode):
    before = take_snapshot(mnn_copy)
    command = ("install", mnn_copy, "--target", *INSTALL_MODES[mode])
    status, dry_run_output = cli(*command, "--dry-run")
    assert status == 0
    assert take_snapshot(mnn_copy) == before

    status, output = cli(*command)
    assert status == 0
    assert parse_changes(output) == parse_changes(dry_run_output)
    installed = take_snapshot(mnn_copy)
    changed = {path for path in {*before, *installed} if before.get(path) != installed.get(path)}
    assert {line.split()[1] for line in parse_changes(output)} == {path for path in changed if path[0] != "."}

    assert cli(*command)[1].startswith("Nothing had to change.\n")
    assert cli("uninstall", mnn_copy, "--dry-run")[0] == 0
    assert take_snapshot(mnn_copy) == installed
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy) == before


@pytest.mark.parametrize("name", ["cuda", "musa", "hip"])
def test_a_whole_backend_is_the_committed_one(cli, mnn_copy, name):
    cli("install", mnn_copy, "--target", name, "--whole")
    installed, committed = (
        take_snapshot(directory / name) for directory in (mnn_copy / "source/backend", ROOT / "generated")
    )
    del committed["manifest.json"]
    assert drop_modes(installed) == drop_modes(committed)
    assert f"source/backend/{name}/" in (mnn_copy / "CMakeLists.txt").read_text("utf-8")


def test_a_drop_in_leaves_one_registration_for_each_type_and_touches_nothing_else(cli, mnn_copy):
    stock, before = find_registered_types(mnn_copy), take_snapshot(mnn_copy)
    cli("install", mnn_copy)
    added_types = ["SliceTf", "Transpose", "CumSum", "CumProd", "BatchMatMul", "DeconvolutionDepthwise", "LinSpace"]
    added_types += ["RNNSequenceGRU"]
    added_types += [op.mnn.op for op in load_ops() if op.family == "custom"]
    assert sorted(find_registered_types(mnn_copy)) == sorted([*stock, *added_types])
    after = take_snapshot(mnn_copy)
    changed = {path.rsplit("/")[-1].split(".")[0] for path in before if before[path] != after.get(path)}
    assert changed - {"CUDABackend"} == {
        f"{name}Execution"
        for name in """ArgMax Binary Cast GridSample Interp LayerNorm Loop Pool PReLU Range Raster Reduction
        Scale Select Softmax TopKV2 Unary MatMul ConvDepthWise ConvSingleInput DeconvSingleInput""".split()  # noqa: SIM905
    }
    assert (mnn_copy / "source/backend/cuda/core/CUDABackend.cpp").read_bytes().count(b"Added by mnn-opgen") == 1
    assert "createStockWhile" in (mnn_copy / "source/backend/cuda/execution/LoopExecution.cu").read_text("utf-8")


def test_a_drop_in_keeps_stock_files_that_others_need(cli, mnn_copy):
    # The core calls into the stock Cast, and the stock ReLU shares its file with other types.
    stock, execution = find_registered_types(mnn_copy), mnn_copy / "source/backend/cuda/execution"
    header = (execution / "CastExecution.hpp").read_bytes()
    cli("install", mnn_copy, "--ops", "Cast,ReLU")
    assert sorted(find_registered_types(mnn_copy)) == sorted(stock)
    assert (execution / "CastExecution.hpp").read_bytes() == header
    assert "CastCreator::cast" in (execution / "CastExecution.cu").read_text("utf-8")
    assert '#include "CastExecution.opgen.hpp"' in (execution / "CastExecution.opgen.cu").read_text()


def test_changing_the_mode_or_the_ops_gives_what_a_fresh_install_gives(cli, mnn_copy):
    before = take_snapshot(mnn_copy)
    cli("install", mnn_copy, "--ops", "Select")
    fresh = take_snapshot(mnn_copy / "source")
    for options in ([], ["--whole"], ["--ops", "Select"]):
        assert cli("install", mnn_copy, *options)[0] == 0
    assert take_snapshot(mnn_copy / "source") == fresh
    cli("install", mnn_copy, "--target", "hip")
    cli("uninstall", mnn_copy, "--target", "hip")
    assert take_snapshot(mnn_copy / "source") == fresh
    cli("uninstall", mnn_copy)
    assert take_snapshot(mnn_copy) == before


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_edits_made_after_an_install_are_preserved(cli, mnn_copy, command):
    top_level_cmake = (mnn_copy / "CMakeLists.txt").read_bytes()
    cli("install", mnn_copy, "--target", "hip")
    execution = mnn_copy / "source/backend/hip/execution"
    (execution / "SelectExecution.cu").write_text("my change")
    (execution / "MyOp.cu").write_text("my op")
    with (mnn_copy / "CMakeLists.txt").open("ab") as file:
        file.write(b"# mine\n")

    output = cli(command, mnn_copy, "--target", "hip")[1]
    cli("uninstall", mnn_copy)
    backup_path = "mnn-opgen-edits/source/backend/hip/execution/SelectExecution.cu"
    assert backup_path in output
    assert (mnn_copy / backup_path).read_text() == "my change"
    assert (execution / "MyOp.cu").read_text() == "my op"
    assert (mnn_copy / "CMakeLists.txt").read_bytes() == top_level_cmake + b"# mine\n"


@pytest.mark.parametrize("write_count", [3, 70, 100])
@pytest.mark.parametrize("reinstalls", [False, True])
def test_the_next_run_recovers_from_a_full_disk(cli, mnn_copy, monkeypatch, write_count, reinstalls):
    before, write = take_snapshot(mnn_copy), generator.mnn.install.write_atomically
    remaining_writes = iter(range(write_count))

    def write_or_fail(*arguments):
        if next(remaining_writes, None) is None:
            raise OSError(28, "No space left on device")
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(generator.mnn.install, "write_atomically", write_or_fail)
        assert cli("install", mnn_copy, "--target", "musa")[0] == 2
    if reinstalls:
        assert cli("install", mnn_copy, "--target", "musa")[0] == 0
        assert not (mnn_copy / "source/backend/musa/core/MusaBackend.cpp").exists()
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy) == before


def test_an_untested_version_gets_a_warning(cli, mnn_copy):
    header = mnn_copy / "include/MNN/MNNDefine.h"
    header.write_bytes(header.read_bytes().replace(b"MINOR 6", b"MINOR 7"))
    status, output = cli("install", mnn_copy)
    assert status == 0
    assert "MNN 3.7.1 is untested" in output


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_directory_that_is_not_a_checkout_is_rejected(cli, tmp_path, command):
    status, output = cli(command, tmp_path)
    assert status == 2
    assert "is not an MNN checkout" in output
    assert take_snapshot(tmp_path) == {}
