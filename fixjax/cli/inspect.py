"""Show how fixation files are read, and draw them on a few images. It runs no model.

usage: fixjax inspect --images=DIR --fixations=FILE [--out=DIR]

Prints each inference with the flag that overrules it, and writes STEM.inspect.overlay.png and run.json.
"""

from typing import TYPE_CHECKING

from absl.flags import FlagValues

from fixjax.cli import data_flags, options, output
from fixjax.cli.wording import as_flags

if TYPE_CHECKING:
    import pandas as pd

_MAX_PRINTED_ROWS, _MAX_PRINTED_FILES = 6, 20


def define(flags: FlagValues) -> None:
    options.add(flags, "string", "out", "fixjax-inspect", "The directory for the overlays and run.json.")
    data_flags.define_data(flags)


def _print_inferences(inferences: pd.DataFrame, flags: FlagValues) -> None:
    from tabulate import tabulate

    for layout, rows in inferences.groupby("layout", sort=False):
        table = [
            [
                subject,
                as_flags(value, flags),
                as_flags(basis, flags),
                "--ROLE_column" if option == "columns" else f"--{option}",
            ]
            for _, subject, value, basis, option in rows.itertuples(index=False)
        ]
        headers = [str(layout), "read as", "because of", "to overrule"]
        print("", tabulate(table, headers, disable_numparse=True, maxcolwidths=[None, 44, 28, None]), sep="\n")


def run(flags: FlagValues, arguments: list[str]) -> int:
    from fixjax.engine.run import Run
    from fixjax.report.inspection import InspectionReport
    from fixjax.studies.inspection import Inspection

    data = data_flags.load_data(flags)
    study = Inspection(Run(options.path(flags.out)), data)
    _print_inferences(study.inferences, flags)
    for name, reason in list(data.skipped_files.items())[:_MAX_PRINTED_FILES]:
        print(as_flags(f"Not read: {name} {reason}.", flags))
    trials = data.trials
    viewers = f"{trials['viewer'].nunique():,}" if data.has_viewer_ids else "unidentified"
    print(f"\nImages: {trials['image'].nunique():,}. Viewers: {viewers}. Trials: {len(trials):,}. The table begins:\n")
    print(
        data.fixations.head(_MAX_PRINTED_ROWS).to_string(
            index=False, max_cols=14, max_colwidth=24, float_format="{:.1f}".format
        )
    )
    with (report := InspectionReport(study, flags.flag_values_dict())).published() as out:
        print(f"\nWrote run.json and the overlays of {len(study.examples)} images to {out}: look at them.")
    return output.exit_status(report.record["failures"], flags)
