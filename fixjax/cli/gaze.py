"""Show where people looked: heat maps, scanpaths, areas of interest, and whether groups differ.

usage: fixjax gaze --images=DIR --fixations=FILE [--areas=FILE] [--by=COLUMN] --out=DIR
       fixjax gaze --dataset=mit1003 [--every=N] --out=DIR

Writes heat/STEM.jpg, scanpaths/STEM.jpg, fixations.csv, viewers.csv and report.html, in which areas can be drawn.
--areas adds areas.csv and area_summary.csv, and --by adds groups.csv and each group's heat maps.
"""

from absl.flags import FlagValues

from fixjax.cli import data_flags, options, output


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    data_flags.define_areas(flags)
    data_flags.define_groups(flags)
    data_flags.define_data(flags)
    options.add(flags, "string", "model", "readout", "Predicts each area's share of attention; --model= for none.")
    options.define_models(flags)
    options.add(flags, "integer", "seed", 0, "Fixes the permutations.")


def run(flags: FlagValues, arguments: list[str]) -> int:
    from fixjax.engine.run import Run
    from fixjax.report.gaze import GazeReport
    from fixjax.studies.gaze import GazeStudy

    models = options.models(flags, [flags.model] if flags.model else [])
    data, groups = data_flags.load_grouped_data(flags)
    areas = data_flags.load_areas(flags, data)
    study = GazeStudy(Run(options.path(flags.out)), data, areas, groups, models)
    with (report := GazeReport(study, flags.flag_values_dict())).published() as out:
        output.print_answer(report.answer())
        output.print_table(report.area_table())
    folders = ["heat/", "scanpaths/", *["areas/"] * bool(areas), *["groups/"] * bool(groups)]
    print(f"\nWrote {', '.join([*folders, *(f'{name}.csv' for name in study.tables)])} and report.html to {out}")
    return output.exit_status(report.record["failures"], flags)
