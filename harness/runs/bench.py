"""Plan, run, verify and time conv2d layers."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.errors import HarnessError, InputError
from harness.isa.program import Program
from harness.isa.program_file import save_program
from harness.progress import SILENT, Progress
from harness.results import Report, reporting
from harness.runs.measure import Case, check_repeat, measure
from harness.runs.opening import open_runner
from harness.runs.replay import replay_command
from harness.targets.options import DeviceOptions, as_flags
from harness.targets.registry import resolve
from harness.workloads.layers import Layer
from harness.workloads.planner import Plan, plan_layer
from harness.workloads.tables import load_workload

FAILURES = Path("vta-failures")
Workload = str | Path | Sequence[Layer]


def bench(
    workload: Workload = "resnet18",
    device: DeviceOptions | None = None,
    *,
    layers: Sequence[str] = (),
    seed: int = 0,
    repeat: int = 1,
    save_programs: str | Path | None = None,
    progress: Progress = SILENT,
) -> Report:
    """Run a suite, a layer table or some layers; `layers` picks from them by name."""
    device = device or DeviceOptions()
    with reporting("bench", progress) as report:
        check_repeat(repeat)
        if seed < 0:
            raise InputError(f"--seed is {seed}", "give a whole number from 0")
        chosen = select_layers(workload, layers)
        request = resolve(device, progress)
        named = str(workload) if isinstance(workload, str | Path) else None
        report.run |= {"workload": named, "seed": seed, "repeat": repeat}
        progress.planned([layer.name for layer in chosen])
        progress.status("planning")
        plans = [plan_layer(layer, request.config) for layer in chosen]
        folder = None if save_programs is None else Path(save_programs)
        with open_runner(request, report) as runner:
            for layer, plan in zip(chosen, plans, strict=True):
                again = ["--workload", named, "--layer", layer.name] if named else []
                result = measure(runner, _case(layer, plan, seed, folder, device, again), repeat)
                result.details |= {"layer": vars(layer), "tiling": str(plan.tiling)}
                report.add(result)
    return report


def select_layers(workload: Workload, names: Sequence[str]) -> list[Layer]:
    layers = load_workload(workload) if isinstance(workload, str | Path) else list(workload)
    by_name = {layer.name.casefold(): layer for layer in layers}
    if len(by_name) < len(layers):
        raise InputError("two layers have the same name", "give each layer a name of its own")
    if not layers:
        raise InputError("there are no layers, so a run would verify nothing", "give at least one")
    for name in names:
        if name.casefold() not in by_name:
            raise InputError(
                f"--layer {name} matches no layer of the workload",
                f"choose from {', '.join(layer.name for layer in layers)}",
            )
    wanted = {name.casefold() for name in names}
    return [layer for key, layer in by_name.items() if key in wanted or not wanted]


def _case(
    layer: Layer,
    plan: Plan,
    seed: int,
    folder: Path | None,
    device: DeviceOptions,
    selection: list[str],
) -> Case:
    def program(repeat: int) -> Program:
        made = plan.program(seed, repeat)
        if folder is not None and repeat == 0:
            save_program(made, folder / f"{layer.name}.npz")
        return made

    def next_step(failed: Program, repeat: int) -> str:
        path = (folder or FAILURES) / f"{layer.name}.npz"
        try:
            save_program(failed, path)
            steps = [f"the program is saved; run it alone with: {replay_command(path, device)}"]
        except HarnessError as error:
            steps = [f"the program was not saved: {error.findings[0].message}"]
        if selection:
            runs = ["--seed", str(seed), "--repeat", str(repeat + 1)]
            command = ["vta-harness", "bench", *selection, *runs, *as_flags(device)]
            steps.append(f"or reproduce it with: {shlex.join(command)}")
        return "\n".join(steps)

    return Case(layer.name, program, next_step, layer.ops, plan.locate)
