"""`gpupath PIPELINE live`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from gpupath.cli.options import Command, DeviceOption, ModelOption, with_options
from gpupath.cli.output import say
from gpupath.errors import Error
from gpupath.pipeline import Pipeline


def live_command(steps: Pipeline) -> Command:
    @with_options(inputs=steps.Plan.Inputs, analysis=steps.Settings)
    def live(
        rig: Annotated[Path, Parameter(help="A rig file (.toml), or a .raw.h5 recording to replay.")],
        /,
        *,
        out: Annotated[
            Path | None, Parameter(help="A folder for session.csv and each specimen's NAME.raw.h5 and NAME.result.h5.")
        ] = None,
        model: ModelOption = None,
        console: Annotated[bool, Parameter(help="Serve the operator's page on this machine.")] = False,
        check: Annotated[
            bool, Parameter(help="Only try the instruments and one frame, and say what is wrong.")
        ] = False,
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
        options |= {"resume": resume}
        if check:
            return _check(steps.NAME, rig, out, model, device, as_json, options)
        if out is None:
            raise Error("Say which folder is to hold the specimens with --out FOLDER.")

        from gpupath.cli.pipelines.terminal import Terminal
        from gpupath.live import Session
        from gpupath.live.rig import Setup, read_rig

        inputs = {name: options[name] for name in options.keys() & steps.Plan.Inputs.model_fields}
        operated = count is None and not console and isinstance(read_rig(rig, steps, inputs).source, Setup)
        if operated and not sys.stdin.isatty():
            raise Error("There is no terminal for an operator. Give --console, or how many specimens with --count N.")
        with Terminal(as_json) as terminal:
            options |= {"operator": terminal.instruct if operated else None, "on_outcome": terminal.tell}
            if console:
                from gpupath.live.console import Console

                with Console(steps.NAME, rig, out, model, device, subject=subject, site=site, **options) as page:
                    terminal.serve(page, count)
            else:
                with terminal.follow(Session(steps.NAME, rig, out, model, device, **options)) as session:
                    if operated:
                        terminal.operate(session, subject, site)
                    else:
                        terminal.acquire(session, subject, site, count)
        if terminal.failed:
            raise Error(f"{len(terminal.failed)} of {len(terminal.told)} specimens failed.")
        return 0

    return live


def _check(
    pipeline: str, rig: Path, out: Path | None, model: Path | None, device: str, as_json: bool, options: dict[str, Any]
) -> int:
    from gpupath.live import check

    findings = check(pipeline, rig, out, model, device, **options)
    width = max(len(each.what) for each in findings)
    for what, ok, text in findings:
        line = f"{'ok' if ok else 'WRONG':<5}  {what:<{width}}  {text}"
        say(json.dumps({"what": what, "ok": ok, "text": text}) if as_json else line)
    if wrong := [each.what for each in findings if not each.ok]:
        raise Error(f"The rig is not ready. See to: {', '.join(wrong)}.")
    return 0
