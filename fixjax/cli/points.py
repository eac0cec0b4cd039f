"""Find interest points, and draw them beside any fixations.

usage: fixjax points --images=DIR [--sources=resnet50,sift] --out=DIR
       fixjax points --images=DIR --fixations=FILE --sources=human --out=DIR

Writes points.csv (image,source,x,y) and STEM.points.overlay.png, with a panel for each source.
"""

from absl.flags import FlagValues

from fixjax.cli import data_flags, options, output


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    options.define_sources(flags, "resnet50,sift")
    options.add(flags, "boolean", "overlay", True, "Also draw the points over each picture.")
    data_flags.define_data(flags)
    options.define_hosts(flags)


def run(flags: FlagValues, arguments: list[str]) -> int:
    from fixjax.report.points import PointsReport
    from fixjax.report.publishing import Report
    from fixjax.studies.detection import Detection, stored_points

    sources, data = options.sources(flags), data_flags.load_data(flags)
    study = Detection(options.new_run(flags), data, sources)
    with (report := (PointsReport if flags.overlay else Report)(study, flags.flag_values_dict())).published() as out:
        for source in sources:
            count = sum(len(stored_points(study.run, one, source).values) for one in study.run.sound(data.pictures))
            print(f"{source.name:<22}{count:>12,} points")
    print(f"Wrote points.csv{' and overlays' if flags.overlay else ''} to {out}")
    return output.exit_status(report.record["failures"], flags)
