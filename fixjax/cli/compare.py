"""Score how well networks' and detectors' interest points agree with people's fixations.

usage: fixjax compare --dataset=mit1003 [--sources=resnet50,sift,harris] [--pairs] --out=DIR
       fixjax compare --images=DIR [--fixations=FILE] --out=DIR
"""

from absl.flags import FlagValues

from fixjax.cli import data_flags, options, output


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    options.define_sources(flags, "resnet50,sift,harris")
    options.add(flags, "boolean", "pairs", False, "Also score the sources against each other.")
    data_flags.define_data(flags)
    data_flags.define_groups(flags)
    options.define_seed(flags)
    options.define_hosts(flags)


def run(flags: FlagValues, arguments: list[str]) -> int:
    from fixjax.report.pages import ComparisonReport
    from fixjax.studies.compare import Comparison

    sources = options.sources(flags)
    data, groups = data_flags.load_grouped_data(flags)
    study = Comparison(options.new_run(flags), data, sources, pairs=flags.pairs, seed=flags.seed, grouping=groups)
    with (report := ComparisonReport(study, flags.flag_values_dict())).published():
        output.print_findings(report)
    return output.exit_status(report.record["failures"], flags)
