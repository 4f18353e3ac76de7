"""`--templates`: a file at PATH or PATH.j2 overrides the built-in PATH, whether that is plain C++ or Jinja."""

import tomllib
from pathlib import Path

import pytest

from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_ops, load_targets
from generator.support.errors import UserError
from generator.support.paths import TEMPLATES
from generator.support.templates import find_templates

RENAMED = tomllib.loads((TEMPLATES / "renamed.toml").read_text("utf-8"))


def write_file(directory, name, text=""):
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(text, "utf-8")


def render_musa(overrides):
    return Renderer(overrides).render_backend(load_targets(requested=["musa"])[0], load_ops(names=["Range"]))


def remove_banner(text):
    return text.partition("\n\n")[2]


@pytest.mark.parametrize(
    ("name", "text", "output_path"),
    [
        ("kernel/Math.cuh", "cudaError_t custom;\n", "execution/kernel/Math.cuh"),
        ("kernel/Math.cuh.j2", "{{ api.Error_t }} custom;\n", "execution/kernel/Math.cuh"),
        ("tables/Config.hpp", "cudaError_t custom;\n", "execution/tables/Config.hpp"),
    ],
    ids=["plain over plain", "Jinja over plain", "plain over Jinja"],
)
def test_either_form_overrides_a_built_in_file(tmp_path, name, text, output_path):
    write_file(tmp_path, name, text)
    assert remove_banner(render_musa(tmp_path)[output_path]) == "musaError_t custom;\n"


def test_both_forms_at_once_are_an_error(cli, tmp_path):
    for name in ("kernel/Math.cuh", "kernel/Math.cuh.j2"):
        write_file(tmp_path, name)
    status, output = cli("--out", tmp_path / "out", "--templates", tmp_path)
    assert status == 2
    assert f"Math.cuh.j2: {tmp_path / 'kernel/Math.cuh'} overrides the same file" in output


@pytest.mark.parametrize("name", ["kernel/Math.cuh", "core/runtime/CUDARuntime.cu", "tables/Config.hpp"])
def test_an_override_can_include_the_built_in_file(tmp_path, name):
    write_file(tmp_path, f"{name}.j2", f'{{% include "builtin/{name}.j2" %}}// Appended\n')
    builtin, overridden = render_musa(None), render_musa(tmp_path)
    (path,) = (path for path in builtin if overridden[path] != builtin[path])
    assert remove_banner(overridden[path]) == remove_banner(builtin[path]) + "// Appended\n"


@pytest.mark.parametrize("suffix", ["", ".j2"])
@pytest.mark.parametrize("stored_name", ["kernel/Math.cuh", "tables/Config.hpp.j2"])
def test_the_path_command_accepts_either_form(cli, stored_name, suffix):
    status, output = cli("path", f"templates/{stored_name.removesuffix('.j2')}{suffix}")
    assert (status, Path(output.strip())) == (0, TEMPLATES / stored_name)


@pytest.mark.parametrize("suffix", ["", ".j2"])
def test_an_override_of_a_renamed_file_is_an_error_that_gives_the_new_name(tmp_path, suffix):
    assert RENAMED
    for index, (old_name, new_name) in enumerate(RENAMED.items()):
        write_file(tmp_path / str(index), old_name + suffix)
        with pytest.raises(UserError, match=f"{old_name}{suffix}: the built-in file is now {new_name};"):
            find_templates(tmp_path / str(index))


def test_renamed_files_map_to_files_that_exist():
    assert set(RENAMED.values()) - find_templates(None).keys() == set()


@pytest.mark.parametrize("name", ["kernal/Math.cuh", "kernal/Math.cuh.j2", "core/CUDABackend.cpp.j2"])
def test_an_override_that_would_have_no_effect_is_rejected(cli, tmp_path, name):
    write_file(tmp_path, name)
    status, output = cli("--out", tmp_path / "out", "--templates", tmp_path)
    assert (status, "did you mean" in output) == (2, True)
