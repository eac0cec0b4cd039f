"""A report with a page, whose figures and tables are also files."""

import abc
import functools
from collections.abc import Callable, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from matplotlib.figure import Figure

from fixjax.data import Picture
from fixjax.report import exports, provenance
from fixjax.report.exports import Export
from fixjax.report.methods import Methods
from fixjax.report.publishing import Report
from fixjax.report.rendering import render
from fixjax.report.settings import get_effective_settings
from fixjax.report.style import styled
from fixjax.report.writing import write_bytes, write_text
from fixjax.studies.skeleton import Study

Figures = dict[str, Callable[[], Figure | None]]
Tables = dict[str, Callable[[], pd.DataFrame | None]]


def _exported(makers: Mapping[str, Callable[[], Any]], export: Callable[..., Export]) -> dict[str, Export | None]:
    return {name: None if (made := make()) is None else export(name, made) for name, make in makers.items()}


class PageReport[S: Study](Report[S], abc.ABC):
    """Whatever `figures` and `tables` name is written in every format, and `parts.html` shows it with its buttons.

    The names are asked for before the study runs, so that their files can be claimed. The functions are called after
    it, and return None if there is nothing to show.
    """

    template: ClassVar[str]

    def figures(self) -> Figures:
        return {}

    def tables(self) -> Tables:
        return {}

    @abc.abstractmethod
    def answer(self) -> list[str]:
        """Returns the sentences that the page opens with."""

    @abc.abstractmethod
    def methods(self) -> Methods: ...

    def contents(self) -> dict[str, Any]:
        """Returns what else the template takes. It runs on another thread, so it must not use matplotlib."""
        return {}

    @functools.cached_property
    def included_pictures(self) -> list[Picture]:
        """The images that the results cover, which the header and the Methods count."""
        return self.study.run.sound(self.study.data.pictures)

    def _make_record(self) -> dict[str, Any]:
        return super()._make_record() | {"settings": get_effective_settings(self.study, self.options)}

    @functools.cached_property
    def _values(self) -> dict[str, Any]:
        pictures = self.included_pictures
        counts = {
            "images": len(pictures),
            "fixations": sum(len(picture.fixations) for picture in pictures),
            "unscored_images": len(self.study.run.sound(self.study.data.pictures)) - len(pictures),
        }
        values = {
            "record": provenance.shareable(self.record),
            "counts": counts,
            "answer": self.answer(),
            "methods": self.methods(),
            "tables": _exported(self.tables(), exports.of_table),
        }
        with futures.ThreadPoolExecutor(1) as pool, styled():  # pictures are decoded while the figures are drawn
            contents = pool.submit(self.contents)
            return values | {"figures": _exported(self.figures(), exports.of_figure)} | contents.result()

    def page(self) -> str:
        return render(self.template, **self._values)

    def _exports(self) -> dict[str, tuple[str, str, str]]:
        """Returns the folder, name and suffix of each file that may be exported."""
        return {
            f"{folder}/{name}.{suffix}": (folder, name, suffix)
            for folder, names in (("figures", self.figures()), ("tables", self.tables()))
            for name in names
            for suffix in exports.FORMATS[folder]
        }

    def files(self) -> list[str]:
        return [*super().files(), "report.html", "methods.tex", "references.bib", *self._exports()]

    def write(self, out: Path) -> None:
        super().write(out)
        write_text(self.page(), out / "report.html")
        write_text(self._values["methods"].format_latex(), out / "methods.tex")
        write_text(self._values["methods"].bibtex(), out / "references.bib")
        ours = self.study.run.ledger.written({Path(file).suffix for file in self._exports()})
        for file, (folder, name, suffix) in self._exports().items():
            if export := self._values[folder][name]:
                write_bytes(export.files[suffix], out / file)
            elif out / file in ours:  # an earlier run's would pass for this one's
                (out / file).unlink()
