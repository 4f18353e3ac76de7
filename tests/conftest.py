import shutil

import pytest

from generator.cli.main import main
from generator.mnn.checkout import Checkout
from generator.support.errors import UserError
from generator.support.paths import get_default_mnn_root


def pytest_addoption(parser):
    parser.addoption("--inferences", type=int, help="in each long run; by default 100 on the host and 10,000 on a GPU")


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)], scope="session")
def runner(request):
    return request.param


@pytest.fixture(scope="session")
def checkout():
    try:
        return Checkout.from_path(get_default_mnn_root())
    except UserError as error:
        pytest.skip(f"NOT RUN AGAINST MNN: set MNN_ROOT to a checkout of 3.6.1 ({error})")


@pytest.fixture
def mnn_copy(checkout, tmp_path):
    """A copy of the parts of the checkout that `install` changes or a compiler reads."""
    root = tmp_path / "MNN copy"
    for name in ("include", "source/core", "source/shape", "source/backend/cuda", "source/backend/musa", "schema"):
        shutil.copytree(checkout.root / name, root / name)
    shutil.copy(checkout.root / "CMakeLists.txt", root)
    (root / "source/backend/cpu").mkdir()
    shutil.copy(checkout.root / "source/backend/cpu/CPUOPRegister.cpp", root / "source/backend/cpu")
    return root


@pytest.fixture(scope="session")
def flatc():
    if shutil.which("flatc") is None:
        pytest.skip("NOT RUN AGAINST MNN'S SCHEMA: install flatc")


@pytest.fixture
def cli(capfd):
    """Runs a command, and returns its exit status and its stdout followed by its stderr."""

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capfd.readouterr()
        return status, captured.out + captured.err

    return run_command
