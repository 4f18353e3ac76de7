from itertools import count
from pathlib import Path

import pytest

from generator.benchmark import model_cache, zoo
from generator.benchmark.model_cache import prepare_model
from generator.mnn import converter
from generator.support.errors import UserError


@pytest.fixture
def read_model(tmp_path, monkeypatch):
    """Prepares a model with a fake exporter, whose files contain the number of the export."""
    export_numbers = count(1)

    def export_model(name, directory):
        path = directory / f"{name}.mnn"  # which convert_model returns unchanged
        path.write_text(f"export {next(export_numbers)}")
        return path

    monkeypatch.setattr(zoo, "export_model", export_model)
    return lambda name="bert": prepare_model(name, tmp_path).read_text()


def install_distribution(monkeypatch, directory, name, version):
    metadata = directory / f"{name}-{version}.dist-info" / "METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text(f"Name: {name}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(directory)


def test_current_models_are_reused(read_model):
    assert [read_model(name) for name in ("bert", "resnet50", "bert")] == ["export 1", "export 2", "export 1"]


@pytest.mark.parametrize("module", [zoo, converter], ids=["recipe", "converter"])
def test_source_change_invalidates_model(read_model, tmp_path, monkeypatch, module):
    assert read_model() == "export 1"
    edited = tmp_path / "edited.py"
    edited.write_text(Path(module.__file__).read_text() + "OPSET = 18\n")
    monkeypatch.setattr(module, "__file__", str(edited))
    assert [read_model(), read_model()] == ["export 2", "export 2"]


def test_network_change_invalidates_model(read_model, tmp_path, monkeypatch):
    assert read_model() == "export 1"
    (tmp_path / "networks.py").write_text("WIDTH = 64\n")
    monkeypatch.setattr(model_cache, "_NETWORKS_SOURCE", tmp_path / "networks.py")
    assert read_model() == "export 2"


def test_converter_options_of_the_recipe_are_used(read_model, monkeypatch):
    options = []
    monkeypatch.setattr(converter, "convert_model", lambda model, _, each: options.append(each) or model)
    read_model("crnn")
    read_model("crnn_origin")
    assert options == [(), ("--useOriginRNNImpl",)]


@pytest.mark.parametrize("library", ["MNN", "onnx", "torch", "torchvision", "transformers"])
def test_library_version_change_invalidates_model(read_model, tmp_path, monkeypatch, library):
    for export_number, version in enumerate(["98.0", "99.0"], 1):
        with monkeypatch.context() as patch:
            install_distribution(patch, tmp_path / version, library, version)
            assert [read_model(), read_model()] == [f"export {export_number}"] * 2


def test_model_is_reused_where_libraries_are_not_installed(read_model, tmp_path, monkeypatch):
    install_distribution(monkeypatch, tmp_path / "site", "torch", "99.0")
    assert read_model() == "export 1"
    with monkeypatch.context() as patch:
        patch.setattr("sys.path", [])
        assert read_model() == "export 1"


@pytest.mark.parametrize("file_name", ["bert.mnn", "bert.fingerprint"])
def test_missing_file_invalidates_model(read_model, tmp_path, file_name):
    assert read_model() == "export 1"
    (tmp_path / file_name).unlink()
    assert read_model() == "export 2"


def test_failed_conversion_does_not_validate_stale_model(read_model, tmp_path, monkeypatch):
    (tmp_path / "bert.mnn").write_text("stale")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="no such file"):
        patch.setattr(zoo, "export_model", lambda name, directory: directory / "missing.onnx")
        read_model()
    assert read_model() == "export 1"
