"""Fit the readout, fixjax's own saliency model, to people's fixations.

usage: fixjax fit --dataset=mit1003 --out=DIR
       fixjax fit --images=DIR --fixations=FILE --out=DIR

Writes five cross-validation folds, for --readout=DIR, and their scores on held-out pictures.
"""

from absl.flags import FlagValues

from fixjax.cli import data_flags, options, output


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    options.add(
        flags, "string", "backbone", None, "Any one backbone to read, from scratch, in place of the two DINOv2s."
    )
    options.add(
        flags,
        "string",
        "start",
        None,
        "shipped, scratch or another fit's folder. Scratch from 500 pictures on if unset.",
    )
    data_flags.define_data(flags)
    options.define_weights(flags)
    options.add(flags, "integer", "seed", 0, "Fixes the result.")


def run(flags: FlagValues, arguments: list[str]) -> int:
    from fixjax.engine.run import Run
    from fixjax.report.fitting import FitReport
    from fixjax.studies.fit import Fit

    networks, data = options.networks(flags), data_flags.load_data(flags)
    study = Fit(Run(flags.out), data, networks, backbone=flags.backbone, start=flags.start, seed=flags.seed)
    with (report := FitReport(study, flags.flag_values_dict())).published() as out:
        output.print_findings(report)
    print(f"\nUse it:  fixjax saliency photo.jpg --readout={out} --out=maps")
    return output.exit_status(report.record["failures"], flags)
