"""See what fixjax does, on a photograph that is already installed.

usage: fixjax demo [--out=DIR]

Writes demo.png, and report.html with its figures and tables. The first run downloads 530 MB of weights.
"""

from absl.flags import FlagValues

from fixjax.cli import options, output

_PRINTED = ("resnet50/C1", "resnet50/b4", "sift", "harris")


def define(flags: FlagValues) -> None:
    options.add(flags, "string", "out", "fixjax-demo", "The folder for the picture and the report.")


def run(flags: FlagValues, arguments: list[str]) -> int:
    from pathlib import Path

    import matplotlib

    from fixjax.data import load_images
    from fixjax.engine.run import Run
    from fixjax.report.showcase import ShowcaseReport
    from fixjax.studies.demonstration import Demonstration

    print("Finding saliency and interest points in a photograph. The first run also compiles the networks.")
    data = load_images(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
    study = Demonstration(Run(flags.out, progress=False), data)
    with ShowcaseReport(study, {}).published() as out:
        summary = study.summary
    output.print_summary(summary[summary["source"].isin(_PRINTED) & summary["reference"].isin(_PRINTED)])
    print(f"\nThe picture: {out / 'demo.png'}\nThe report:  {out / 'report.html'}")
    print("\nNext, try your own:  fixjax saliency photo.jpg --out=out")
    return 0
