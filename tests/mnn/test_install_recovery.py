"""`install` and `uninstall` lose no file, whatever the state of the checkout and of the install record."""

import json
import shutil
from hashlib import sha256

import pytest
from support import ROOT, take_snapshot

import generator.mnn.install

LOCAL_EDIT = b"// an edit that exists nowhere else\n"
STOCK_SOURCE = "execution/SelectExecution.cu"


@pytest.fixture
def backend(mnn_copy):
    return mnn_copy / "source/backend/cuda"


@pytest.fixture
def record_path(mnn_copy):
    return mnn_copy / ".mnn-opgen/cuda/record.json"


@pytest.fixture
def install(cli, mnn_copy):
    def run_install(*options):
        status, output = cli("install", mnn_copy, "--ops", "Select", *options)
        assert status == 0, output
        return output

    return run_install


def replace_in_record(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda path: path.unlink(), "record.json: the install record is missing"),
        (lambda path: path.write_bytes(b""), "record.json:1: the install record is corrupt"),
        (lambda path: path.write_bytes(path.read_bytes()[:60]), "record.json:6: the install record is corrupt"),
        (lambda path: path.write_bytes(b"\xff\xfe\xfd"), "the install record is corrupt"),
        (lambda path: path.write_text("[]"), "the install record is corrupt"),
        (lambda path: path.write_text('{"format": 1}'), "the key 'files' is missing"),
        (lambda path: replace_in_record(path, '"format": 1', '"format": 7'), "has format 7"),
        (lambda path: replace_in_record(path, '"original": "', '"original": "x'), "is invalid"),
        (lambda path: replace_in_record(path, '"hook": null', '"hook": 3'), "'hook' is invalid"),
        (lambda path: replace_in_record(path, '"core/', '"../core/'), "outside the backend directory"),
        (lambda path: shutil.rmtree(path.parent / "originals"), STOCK_SOURCE),
    ],
)
def test_an_unusable_record_is_reported_and_nothing_changes(cli, mnn_copy, install, record_path, corrupt, cause):
    install()
    corrupt(record_path)
    before = take_snapshot(mnn_copy)
    for command in (["uninstall"], ["install", "--ops", "Select", "--whole"]):
        status, output = cli(*command, mnn_copy)
        assert status == 2
        assert cause in output
        assert take_snapshot(mnn_copy) == before


def test_uninstall_fails_when_the_whole_record_directory_is_missing(cli, mnn_copy, install):
    install()
    shutil.rmtree(mnn_copy / ".mnn-opgen")
    for options in ([], ["--target", "cuda"]):
        status, output = cli("uninstall", mnn_copy, *options)
        assert (status, "the install record is missing" in output) == (2, True)


def test_recovery_from_a_missing_record_keeps_local_edits(cli, checkout, mnn_copy, backend, install, record_path):
    pristine = take_snapshot(mnn_copy / "source")
    edited = (backend / STOCK_SOURCE).read_bytes() + LOCAL_EDIT
    (backend / STOCK_SOURCE).write_bytes(edited)
    install("--whole")
    record_path.unlink()
    shutil.rmtree(backend)
    shutil.copytree(checkout.root / "source/backend/cuda", backend)

    status, output = cli("uninstall", mnn_copy)
    (copy,) = (path for path in (mnn_copy / "mnn-opgen-edits").rglob("*") if path.is_file())
    assert (status, copy.read_bytes(), copy.name in output) == (0, edited, True)
    assert take_snapshot(mnn_copy / "source") == pristine
    assert not (mnn_copy / ".mnn-opgen").exists()


@pytest.mark.parametrize("suffix", [b"", LOCAL_EDIT])
@pytest.mark.parametrize("reinstalls", [False, True])
def test_a_restored_file_replaces_a_corrupt_original(cli, mnn_copy, backend, install, record_path, suffix, reinstalls):
    original = (backend / STOCK_SOURCE).read_bytes()
    (backend / STOCK_SOURCE).write_bytes(original + suffix)
    expected = take_snapshot(mnn_copy / "source")
    (backend / STOCK_SOURCE).write_bytes(original)
    install()
    (record_path.parent / "originals" / sha256(original).hexdigest()).write_bytes(original[:10])
    assert cli("uninstall", mnn_copy)[0] == 2

    (backend / STOCK_SOURCE).write_bytes(original + suffix)
    if reinstalls:
        install()
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy / "source") == expected


def test_one_corrupt_record_stops_uninstall_before_any_target_changes(cli, mnn_copy, install):
    install()
    install("--target", "hip")
    (mnn_copy / ".mnn-opgen/hip/record.json").write_text("{")
    before = take_snapshot(mnn_copy)
    assert cli("uninstall", mnn_copy)[0] == 2
    assert take_snapshot(mnn_copy) == before


def test_uninstall_validates_its_target(cli, mnn_copy, install):
    before = take_snapshot(mnn_copy)
    install("--target", "hip")
    installed = take_snapshot(mnn_copy)
    assert cli("uninstall", mnn_copy, "--target", "hipp") == (2, "error: unknown target 'hipp'; did you mean 'hip'?\n")
    assert cli("uninstall", mnn_copy, "--target", "musa") == (0, "Nothing had to change.\n")
    assert take_snapshot(mnn_copy) == installed
    assert cli("uninstall", mnn_copy, "--target", ROOT / "opdefs/targets/hip.yaml")[0] == 0
    assert take_snapshot(mnn_copy) == before


@pytest.mark.parametrize("options", [[], ["--whole"], ["--target", "hip"]])
def test_symbolic_links_and_modes_are_restored(cli, mnn_copy, backend, install, tmp_path, options):
    for path in (backend / STOCK_SOURCE, backend / "core/CUDABackend.cpp", mnn_copy / "CMakeLists.txt"):
        path.symlink_to(path.rename(tmp_path / path.name))
    (backend / "execution/alias.hpp").symlink_to("SelectExecution.hpp")
    (backend / "execution/kernel").mkdir(0o700)
    (backend / "execution/kernel/Device.cuh").symlink_to("dangling")
    (backend / "execution/SelectExecution.hpp").chmod(0o440)
    (backend / "execution/int8").chmod(0o750)
    before, link_target = take_snapshot(tmp_path), (backend / STOCK_SOURCE).read_bytes()

    install(*options)
    assert (tmp_path / "SelectExecution.cu").read_bytes() == link_target
    assert (mnn_copy / "CMakeLists.txt").is_symlink()
    assert install(*options) == "Nothing had to change.\n"
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(tmp_path) == before
    assert [(backend / "execution" / name).stat().st_mode & 0o777 for name in ("kernel", "int8")] == [0o700, 0o750]


def test_a_link_that_replaced_an_installed_file_is_saved(cli, mnn_copy, backend, install, tmp_path):
    before = take_snapshot(backend)
    install()
    (tmp_path / "mine.cu").write_bytes(LOCAL_EDIT)
    (backend / STOCK_SOURCE).unlink()
    (backend / STOCK_SOURCE).symlink_to(tmp_path / "mine.cu")
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(backend) == before
    assert (mnn_copy / "mnn-opgen-edits/source/backend/cuda" / STOCK_SOURCE).readlink() == tmp_path / "mine.cu"
    assert (tmp_path / "mine.cu").read_bytes() == LOCAL_EDIT


def test_install_does_not_write_through_a_linked_subdirectory(cli, mnn_copy, backend, tmp_path):
    (backend / "execution").symlink_to((backend / "execution").rename(tmp_path / "execution"))
    before = take_snapshot(tmp_path)
    status, output = cli("install", mnn_copy, "--ops", "Select")
    assert (status, "execution is a symbolic link" in output) == (2, True)
    assert take_snapshot(tmp_path) == before


@pytest.mark.parametrize("first_options", [[], ["--whole"]])
def test_files_added_after_an_install_survive_every_later_install(cli, mnn_copy, backend, install, first_options):
    before = take_snapshot(backend)
    install(*first_options)
    added = {"execution/MyOp.cu": "// mine\n", "execution/MySelect.cu": "CUDACreatorRegister<A> a(OpType_Select);\n"}
    for path, text in added.items():
        (backend / path).write_text(text)
    for options in (["--whole"], [], ["--whole"]):
        install(*options)
        assert all(text in (backend / path).read_text() for path, text in added.items())
    assert cli("uninstall", mnn_copy)[0] == 0
    for path, text in added.items():
        assert (backend / path).read_text() == text
        (backend / path).unlink()
    assert take_snapshot(backend) == before


@pytest.mark.parametrize(
    ("function", "call_count"), [("write_atomically", 0), ("write_atomically", 20), ("remove_file", 9)]
)
def test_an_interrupted_uninstall_can_be_repeated(cli, mnn_copy, install, monkeypatch, function, call_count):
    before = take_snapshot(mnn_copy)
    install("--whole")
    real_function, calls = getattr(generator.mnn.install, function), iter(range(call_count))

    def call_or_interrupt(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        real_function(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(generator.mnn.install, function, call_or_interrupt)
        assert cli("uninstall", mnn_copy)[0] == 130
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy) == before


@pytest.mark.parametrize("reinstalls", [False, True])
@pytest.mark.parametrize("options", [[], ["--whole"], ["--target", "hip"]])
def test_a_record_of_release_0_1_0_is_uninstalled_completely(cli, mnn_copy, install, options, reinstalls):
    before = take_snapshot(mnn_copy)
    install(*options)
    # That release wrote exactly these keys.
    (path,) = mnn_copy.glob(".mnn-opgen/*/record.json")
    record = json.loads(path.read_text())
    files = {
        name: {key: entry[key] for key in ("original", "mode", "installed")} for name, entry in record["files"].items()
    }
    path.write_text(json.dumps({"format": 1, "whole": record["whole"], "hook": record["hook"], "files": files}))
    if reinstalls:
        install(*options, "--whole")
    assert cli("uninstall", mnn_copy)[0] == 0
    assert take_snapshot(mnn_copy) == before
