"""`install`, `uninstall` and `build`: integrating generated code with MNN."""

import sys
from pathlib import Path

from generator.cli.flags import Names, Options, flag
from generator.cli.options import SelectionOptions, mnn_root_flag, target_flag
from generator.codegen.renderer import Renderer
from generator.frontend.registry import load_targets
from generator.mnn.checkout import Checkout
from generator.mnn.conformance import check_forward_type
from generator.mnn.converter import ConvertedModel, open_model
from generator.mnn.install import Installation, find_generated_backends, list_installed_targets
from generator.mnn.loader import is_plugin
from generator.mnn.log_parser import format_fallbacks
from generator.mnn.model_ops import find_fallbacks
from generator.mnn.plugin import build_plugin, create_emulator_toolset, create_nvcc_toolset, create_sdk_toolset
from generator.model.op import add_dependencies
from generator.model.target import Target
from generator.support.errors import UserError, format_unknown_name
from generator.support.files import lock_path, read_if_present, save_backup, write_atomically


class CheckoutOptions(Options):
    mnn_root: Path = flag(metavar="MNN_ROOT", positional=True)
    dry_run: bool = flag("only print what would change")


class InstallOptions(SelectionOptions, CheckoutOptions):
    target: str = target_flag()
    whole: bool = flag("replace the core too; implied for all but cuda")


class UninstallOptions(CheckoutOptions):
    target: str | None = flag("default: all that are installed", "NAME_OR_FILE")


class PluginOptions(SelectionOptions):
    mnn_root: Path = mnn_root_flag()
    target: str = target_flag(help="default: %(default)s; host needs no GPU")
    arch: Names | None = flag("such as sm_90 or mp_22")
    on_nvidia: bool = flag("compile another vendor's sources with nvcc")


class BuildOptions(PluginOptions):
    out: Path | None = flag("copy it here from the cache", "DIR")


def _load_checkout_and_target(options: InstallOptions | PluginOptions, target_name: str) -> tuple[Checkout, Target]:
    checkout = Checkout.from_path(options.mnn_root)
    if warning := checkout.get_version_warning():
        print(warning, file=sys.stderr)
    (target,) = load_targets(options.opdefs, [target_name])
    if diagnostic := check_forward_type(target, checkout):
        diagnostic.location.fail(diagnostic.message)
    return checkout, target


def _print_changes(lines: list[str], dry_run: bool, summary: str) -> None:
    summary = summary if lines else "Nothing had to change."
    print(*lines, "This was a dry run: nothing was changed." if dry_run else summary, sep="\n")


def run_install(options: InstallOptions) -> int:
    checkout, target = _load_checkout_and_target(options, options.target)
    ops = options.select_ops()
    whole = options.whole or target.name != "cuda"
    if skipped := [op.name for op in ops if not whole and not op.mnn.drop_in]:
        print(f"A drop-in leaves {', '.join(skipped)} to the stock backend.", file=sys.stderr)
    ops = add_dependencies(op for op in ops if op.name not in skipped)
    tree = Renderer(options.templates).render_backend(target, ops)
    with lock_path(checkout.root):
        lines = Installation(checkout, target.name, options.dry_run).install(target, tree, ops, whole)
    summary = f"the whole {target.name} backend" if whole else f"{', '.join(op.name for op in ops)} as a drop-in"
    _print_changes(lines, options.dry_run, f"Installed {summary}. Run CMake again, with -D{target.cmake_option}=ON.")
    return 0


def _select_installed_targets(checkout: Checkout, target: str | None) -> list[str]:
    """`target` is a name or the path of a target definition, or None for all. A known target may be absent."""
    recorded, generated = list_installed_targets(checkout), find_generated_backends(checkout)
    if target is None:
        return recorded or generated
    installed = {*recorded, *generated}
    if target not in installed and Path(target).is_file():
        target = load_targets(requested=[target])[0].name
    elif target not in (known := installed | {each.name for each in load_targets()}):
        raise UserError(format_unknown_name("target", target, known))
    return [target] if target in installed else []


def run_uninstall(options: UninstallOptions) -> int:
    checkout = Checkout.from_path(options.mnn_root)
    with lock_path(checkout.root):
        names = _select_installed_targets(checkout, options.target)
        installations = [Installation(checkout, name, options.dry_run) for name in names]
        lines = [line for installation in installations for line in installation.uninstall()]
    _print_changes(lines, options.dry_run, f"Uninstalled {', '.join(names)}. Run CMake again.")
    return 0


def build_selected_plugin(options: PluginOptions, model: ConvertedModel | None = None) -> Path:
    """Builds the plug-in that `options` describes, unless it is cached."""
    checkout, target = _load_checkout_and_target(options, "cuda" if options.target == "host" else options.target)
    if options.target == "host":
        if options.arch or options.on_nvidia:
            raise UserError("--arch and --on-nvidia do not apply to --target host")
        toolset = create_emulator_toolset()
    elif target.sdk is None or options.on_nvidia:
        toolset = create_nvcc_toolset(options.arch)
    else:
        toolset = create_sdk_toolset(target, target.sdk, options.arch)
    return build_plugin(checkout, target, options.select_ops(model), toolset, Renderer(options.templates))


def run_build(options: BuildOptions) -> int:
    if options.for_model is None:
        path = build_selected_plugin(options)
    else:
        with open_model(options.for_model) as model:
            path = build_selected_plugin(options, model)
            reasons = find_fallbacks(model, path, options.parse_model_inputs())
        if reasons is None:
            print("The plug-in cannot run here. On its device, 'compare' also lists the unsupported cases.")
        else:
            print(f"Commands that fall back to the CPU: {format_fallbacks(reasons)}")
    if options.out is not None:
        destination = options.out / path.name
        if (existing := read_if_present(destination)) is not None and not is_plugin(existing):
            backup = save_backup(existing, destination.with_suffix(".so.kept"))
            print(f"{destination} was not a plug-in; it is kept as {backup}")
        write_atomically(destination, path.read_bytes(), 0o755)  # a running process keeps the old file mapped
        path = destination.resolve()
    print(path)
    return 0
