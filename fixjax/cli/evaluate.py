"""Score saliency models, built in or your own, against people's fixations.

usage: fixjax evaluate --dataset=mit1003 [--models=readout,deepfeat] [--maps=NAME=DIR] [--densities=NAME=DIR] --out=DIR
       fixjax evaluate --images=DIR --fixations=FILE --out=DIR
"""

from absl.flags import FlagValues

from fixjax.cli import data_flags, options, output


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    options.add(
        flags, "list", "models", "readout,deepfeat", "Models from `fixjax list`; --models= for none but your own."
    )
    options.define_maps(flags)
    data_flags.define_data(flags)
    options.define_models(flags)
    data_flags.define_groups(flags)
    options.define_seed(flags)
    options.define_hosts(flags)


def run(flags: FlagValues, arguments: list[str]) -> int:
    from fixjax.report.pages import EvaluationReport
    from fixjax.studies.evaluate import Evaluation
    from fixjax.studies.summary import shared_images

    own = options.named_paths(flags, "maps") | options.named_paths(flags, "densities")
    models = options.models(flags, flags.models, own)
    data, groups = data_flags.load_grouped_data(flags)
    models |= options.supplied(flags, data)
    study = Evaluation(options.new_run(flags), data, models, seed=flags.seed, grouping=groups)
    with (report := EvaluationReport(study, flags.flag_values_dict())).published():
        output.print_findings(report)

    scores, failures = study.scores, report.record["failures"]
    gaps = scores[scores["value"].isna() & scores["source"].isin(models) & ~scores["image"].isin(failures)]
    for (model, reason), images in gaps.groupby(["source", "note"], sort=False)["image"]:
        print(f"{model}: {reason}: {output.some(list(images.unique()))}")
    if (shared := len(shared_images(scores))) < len(data.pictures):
        print(f"The means are over the {shared} of {len(data.pictures)} pictures on which every model has scores.")
    return output.exit_status(failures, flags)
