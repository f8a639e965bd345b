"""`gpupath PIPELINE live`."""

import itertools
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from gpupath.cli.options import Command, DeviceOption, ModelOption, with_options
from gpupath.errors import Error
from gpupath.pipeline import Pipeline


def live_command(steps: Pipeline) -> Command:
    @with_options(inputs=steps.Plan.Inputs, analysis=steps.Settings)
    def live(
        rig: Annotated[Path, Parameter(help="A rig file (.toml), or a .raw.h5 recording to replay.")],
        /,
        *,
        out: Annotated[Path, Parameter(help="A folder for each specimen's NAME.raw.h5 and NAME.result.h5.")],
        model: ModelOption = None,
        count: Annotated[
            int | None,
            Parameter(help="Acquire this many specimens with no operator.", validator=validators.Number(gte=1)),
        ] = None,
        subject: Annotated[str | None, Parameter(help="Whose specimens these are.")] = None,
        site: Annotated[str | None, Parameter(help="Where they are from.")] = None,
        device: DeviceOption = "auto",
        as_json: Annotated[bool, Parameter(name="--json", help="Print a line of JSON a specimen on stdout.")] = False,
        resume: Annotated[bool, Parameter(help="Add to a folder that holds an earlier run.")] = False,
        **options: Any,
    ) -> int:
        """Acquire, record and classify specimens as they come from the instruments."""
        from gpupath.cli.terminal import Terminal
        from gpupath.live import Session
        from gpupath.live.rig import Setup, read_rig

        inputs = {name: options[name] for name in options.keys() & steps.Plan.Inputs.model_fields}
        operated = count is None and isinstance(read_rig(rig, steps, inputs).source, Setup)
        if operated and not sys.stdin.isatty():
            raise Error("There is no terminal for an operator. Say how many specimens to acquire with --count N.")
        terminal = Terminal(as_json)
        options |= {"resume": resume, "operator": terminal.instruct if operated else None, "on_outcome": terminal.tell}
        with terminal, terminal.follow(Session(steps.NAME, rig, out, model, device, **options)) as session:
            if operated:
                terminal.operate(session, subject, site)
            else:
                for _ in itertools.count() if count is None else range(count):
                    if session.acquire(subject, site) is None:
                        break
        if terminal.failed:
            raise Error(f"{len(terminal.failed)} of {len(terminal.told)} specimens failed.")
        return 0

    return live
