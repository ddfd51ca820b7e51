"""Plan, run, verify and time layers."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.commands import bench_network
from harness.commands.chains import (
    ChainCase,
    FurtherInputs,
    Part,
    layers_of,
    plan_parts,
    result_names,
)
from harness.commands.layers import LayerCase, Workload, select_layers
from harness.core.errors import Finding, InputError, refuse_text
from harness.core.outputs import guard_folder
from harness.core.progress import SILENT, Progress
from harness.core.results import Report, reporting
from harness.execution.failures import save_replaceable
from harness.execution.measure import check_repeat, check_seed
from harness.isa.operations import AluOperation, alu_operations_in
from harness.lab.resolve import resolve
from harness.networks.options import Files, Numbers
from harness.planner.chains import Chain
from harness.planner.plan_cache import cached_plans
from harness.planner.plans import Plan
from harness.planner.requantising import stock_steps
from harness.planner.tuning import Tilings
from harness.results.baseline import load_baseline
from harness.results.first_baseline import save_first_results
from harness.results.trace import Trace
from harness.scheduling.executor import open_executor
from harness.settings.spec import AnyDevice, DeviceSpec
from harness.targets.base import Target
from harness.workloads.layers import Layer


def bench(
    workload: Workload = "resnet18",
    device: AnyDevice = None,
    *,
    layers: Sequence[str] = (),
    seed: int = 0,
    repeat: int = 1,
    tuning: str | Path | None = None,
    tilings: Sequence[str] = (),
    baseline: str | Path | None = None,
    threshold: float | None = None,
    start_baseline: bool = False,
    across_designs: bool = False,
    save_programs: str | Path | None = None,
    input: Files = None,
    calibrate: Files = (),
    labels: str | Path | None = None,
    min_cosine: float | None = None,
    mean: Numbers = None,
    scale: Numbers = None,
    channel_order: str | None = None,
    size: Numbers = None,
    crop: float | str | None = None,
    save_output: str | Path | None = None,
    timeline: str | Path | None = None,
    progress: Progress = SILENT,
) -> Report:
    """Run and verify a suite, a layer table, a model or a list of layers.

    `layers` picks some of them by name.
    """
    keywords = dict(locals())
    with reporting("bench", progress) as report:
        # 1. Check the options, and read what they name.
        refuse_text(tilings=tilings)
        check_repeat(repeat)
        check_seed(seed)
        network = bench_network.network_of(keywords, progress, runs_every_input=not layers)
        chosen = select_layers(network or workload, layers, report.note)
        overrides = Tilings.load(None if tuning is None else Path(tuning), tilings)
        overrides.check_names(chosen)
        earlier = load_baseline(baseline, chosen, threshold, start_baseline, across_designs)
        if folder := None if save_programs is None else Path(save_programs):
            guard_folder("--save-programs", folder)
        named = str(workload) if isinstance(workload, str | Path) else None
        report.run |= {"workload": named, "seed": seed, "repeat": repeat}

        # 2. Resolve the device.
        spec = resolve(device, progress)
        bench_network.check_precision(network, spec.config)
        if earlier:
            earlier.check(spec)

        # 3. Plan the cases. An impossible layer or pin is refused before a device is touched.
        progress.planned([layer.name for layer in chosen])
        plans = _plan(chosen, overrides, spec, report)

        # 4. Run them. Tuned tilings and baselines are per device, so they wait until it is open.
        with Trace(timeline) as trace, open_executor(spec, report) as executor:
            held_to = earlier.for_target(executor.target) if earlier else None
            tuned: Iterable[tuple[Plan, bool]] = _tuned(plans, overrides, executor.target, report)
            parts: list[Part] = []
            if network:
                tuned = list(tuned)
                if len(chosen) == len(network.layers):
                    parts = plan_parts(network, [plan for plan, _ in tuned], spec)
                progress.planned(result_names(network, chosen, parts))
                bench_network.introduce(network, layers_of(parts), spec.config, report)
            alone = (
                LayerCase(plan, seed, repeat, named, pinned, folder, network, held_to)
                for plan, pinned in tuned
            )
            chained = (
                ChainCase(part, network, report, repeat, folder, held_to)
                for part in parts
                if network and isinstance(part, Chain)
            )
            cases = itertools.chain(map(_saved, alone), map(_saved, chained))
            executor.run(cases, lambda _, each: trace.add(each, spec.operations))
            if network and network.further and parts and all(x.was_right for x in report.results):
                executor.run([FurtherInputs(parts, network, folder)])

        # 5. Complete the report.
        if network:
            bench_network.conclude(network, layers_of(parts), report, save_output)
        if held_to and start_baseline:
            save_first_results(held_to.path, held_to.rows, report)
    return report


def _plan(layers: list[Layer], overrides: Tilings, spec: DeviceSpec, report: Report) -> list[Plan]:
    report.progress.status("planning")
    wanted = [(layer, overrides.choose(layer, spec.config, "")) for layer in layers]
    plans = cached_plans(wanted, spec.config, spec.dialect, spec.operations)
    for operation in alu_operations_in(spec.operations):
        if operation.replaces:
            report.note(_use_of(operation, plans, spec))
    return plans


def _tuned(
    plans: list[Plan], overrides: Tilings, target: Target, report: Report
) -> Iterator[tuple[Plan, bool]]:
    """Yield each plan with the tiling that is pinned or tuned for this device, if there is one.

    The second value says whether there is.
    """
    spec = target.spec
    chosen = [(plan, overrides.choose(plan.layer, spec.config, target.identity)) for plan in plans]
    if overrides.log and (untuned := [plan.layer.name for plan, tiling in chosen if not tiling]):
        cause = (
            f"{overrides.log} has no tiling of {', '.join(untuned)} for this config and device, "
            "so the planner chooses"
        )
        fix = "run `vta-harness tune` with the same --board and --config"
        report.note(Finding("not-tuned", cause, fix, "warning"))
    for plan, tiling in chosen:
        if tiling:
            [plan] = cached_plans(
                [(plan.layer, tiling)], spec.config, spec.dialect, spec.operations
            )
        yield plan, tiling is not None


def _saved(case: LayerCase | ChainCase) -> LayerCase | ChainCase:
    """Save a case's program for --save-programs before it runs, and return the case to run."""
    if case.folder is None:
        return case
    wanted = case.folder / f"{case.name}.npz"
    path = save_replaceable(case.program(0), wanted)
    if path == wanted:
        return case
    cause = (
        f"the program is saved as {path}, because {wanted} is a program that failed, or a file "
        "that --save-programs did not write"
    )
    fix = "delete that file once you no longer need it"
    return replace(case, notes=[Finding("saved-beside", cause, fix, "note")])


def _use_of(operation: AluOperation, plans: Sequence[Plan], spec: DeviceSpec) -> Finding:
    """Return a note of how many layers use a custom ALU operation. Refuse it if none can."""
    uses = sum(operation.opcode in [step.opcode for step in plan.requantising] for plan in plans)
    replaces = f"ALU operation {operation.name} replaces {', '.join(operation.replaces)}"
    if not uses:
        stock = (stock_steps(plan.layer, spec.config.precision) for plan in plans)
        orders = {", ".join(map(str, steps)) for steps in stock}
        raise InputError(
            f"{replaces} in no layer: they do not follow each other, or its function gives "
            "another result than they do",
            "mend its function, which gets one step's operand, or its `replaces`; the steps "
            f"here are {'; or '.join(sorted(filter(None, orders))) or 'none'}",
            kind="bad-operation",
        )
    if spec.is_stock_design:
        raise InputError(
            f"{replaces}, and {spec.name} has only the stock operations",
            "run it on your own RTL or board, or leave out --operations",
            kind="bad-operation",
        )
    return Finding(
        "operation-used", f"{replaces} in {uses} of {len(plans)} layers", severity="note"
    )
