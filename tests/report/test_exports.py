import base64
import dataclasses
import io
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from fixjax.catalog.backbones import BACKBONES
from fixjax.catalog.models import MODELS
from fixjax.catalog.sources import FINDERS
from fixjax.citations import Citation
from fixjax.cli import main
from fixjax.engine.run import Run
from fixjax.errors import FixjaxError
from fixjax.report import exports
from fixjax.report.cells import Estimate
from fixjax.report.methods import Methods
from fixjax.report.page import PageReport
from fixjax.report.style import new_figure
from fixjax.studies.skeleton import Study

needs_latex = pytest.mark.skipif(
    not all(map(shutil.which, ("pdflatex", "bibtex", "pdftotext"))), reason="no pdflatex, bibtex or pdftotext on PATH"
)


def typeset(folder, body, steps=("pdflatex",)):
    """Returns the text of a document with this body. Nothing may stick out of its line."""
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\parindent0pt\raggedright"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}\n", "utf-8")
    for step in steps:
        done = subprocess.run([step, "paper"], cwd=folder, input="", capture_output=True, errors="replace")
        assert (done.returncode, re.findall(r"Overfull \\hbox|Warning--.*", done.stdout)) == (0, []), done.stdout
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, encoding="utf-8")


@pytest.fixture(scope="module")
def out(tmp_path_factory, make_study):
    pictures, fixations = make_study(folder := tmp_path_factory.mktemp("paper"))
    assert (
        main(["evaluate", f"--images={pictures}", f"--fixations={fixations}", "--models=bms", f"--out={folder}"]) == 0
    )
    return folder


@needs_latex
def test_what_evaluate_writes_goes_into_a_paper_unedited(out):
    tables = [rf"\input{{tables/{path.stem}}}" for path in out.glob("tables/*.tex")]
    figures = [rf"\includegraphics[width=\linewidth]{{figures/{path.stem}}}" for path in out.glob("figures/*.pdf")]
    body = "\n\n".join([*tables, *figures, r"\nocite{*}\bibliographystyle{plain}\bibliography{references}"])
    text = typeset(out, body, ("pdflatex", "bibtex", "pdflatex"))
    mean = pd.read_csv(out / "summary.csv").set_index(["source", "metric"])["mean"]["bms", "nss"]
    assert all(part in text for part in (f"{mean:.3f}", "false positive rate", "Sclaroff"))


@needs_latex
def test_manual_latex_example_cites_the_right_papers(out, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reports.md").read_text("utf-8")
    (tmp_path / "paper.tex").write_text(re.search(r"```latex\n(.*?)```", manual, re.DOTALL)[1], "utf-8")
    (tmp_path / "results").symlink_to(out)
    for program in ("pdflatex", "bibtex", "pdflatex", "pdflatex"):
        subprocess.run([program, "paper"], cwd=tmp_path, input=b"", capture_output=True, check=True)
    text = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    body, _, bibliography = " ".join(text.replace("-\n", "").split()).partition("References")
    for phrase, author in (("Boolean Map Saliency", "Sclaroff"), ("benchmark", "Bethge")):
        number = re.search(rf"{phrase} \[(\d+)]", body)[1]
        assert author in re.search(rf"\[{number}]([^[]*)", bibliography)[1]
    assert all(symbol in body for symbol in ("σ", "×", "95%"))


@needs_latex
def test_methods_latex_keeps_user_text_literal(data, tmp_path):
    name = r"50% & #1 [1] \input{x} $y$"
    methods = Methods(Idle(Run(), dataclasses.replace(data, name=name)), "1")
    book = Citation("Author, A.", 1993, "Resampling", "A publisher", is_book=True)
    methods.sentences.append(f"See{methods.cite(book)}.")
    assert methods.format_text().endswith("See [1].")
    (tmp_path / "references.bib").write_text(methods.bibtex(), "utf-8")
    body = methods.format_latex() + r"\bibliographystyle{alpha}\bibliography{references}"
    text = " ".join(typeset(tmp_path, body, ("pdflatex", "bibtex", "pdflatex", "pdflatex")).split())
    assert all(part in text for part in (name, "See [Aut93]", "Resampling. A publisher, 1993"))


@needs_latex
def test_names_stay_text_in_latex(tmp_path):
    names = ["[a]", "*b", "50% & #1", r"\input{x}", "$y$", "<z>|", "é\n\nf"]
    table = pd.DataFrame({"100%": Estimate(-0.5, -0.75, -0.25, 0.001)}, pd.Index(names, name="a&b"))
    text = typeset(tmp_path, exports.latex(table))
    assert all(part in text for part in (*names[:-1], "??f", "100%", "a&b", "−0.500"))


@needs_latex
def test_bibtex_reads_every_reference(tmp_path):
    records = (*BACKBONES.values(), *MODELS.values(), *FINDERS.values())
    citations = {record.citation for record in records if record.citation}
    (tmp_path / "all.bib").write_text("".join(citation.bibtex() for citation in citations), "utf-8")
    text = typeset(
        tmp_path, r"\nocite{*}\bibliographystyle{plain}\bibliography{all}", ("pdflatex", "bibtex", "pdflatex")
    )
    assert len(re.findall(r"\[\d+]", text)) == len(citations)


def test_a_figure_is_a_column_wide_at_300_dpi_with_its_fonts_embedded(out):
    picture = Image.open(out / "figures/roc.png")
    assert (picture.width, round(picture.info["dpi"][0])) == (1005, 300)
    assert b"/FontFile2" in (out / "figures/roc.pdf").read_bytes()


def test_each_file_has_a_button_that_holds_it(out):
    links = BeautifulSoup((out / "report.html").read_text("utf-8"), "html.parser").select("main a[download]")
    files = [*out.glob("figures/*"), *out.glob("tables/*"), out / "methods.tex", out / "references.bib"]
    assert len(files) == 3 * 3 + 3 * 2 + 2
    held = {link["download"]: base64.b64decode(link["href"].partition(",")[2]) for link in links}
    assert held == {path.name: path.read_bytes() for path in files}


def test_a_tables_csv_has_the_summarys_numbers(out):
    table, summary = pd.read_csv(out / "tables/scores.csv", index_col="model"), pd.read_csv(out / "summary.csv")
    expected = summary.query("metric == 'nss'").set_index("source")[["mean", "low", "high"]]
    assert table.loc[expected.index, ["nss", "nss_low", "nss_high"]].to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_name_stays_text_in_a_spreadsheet():
    export = exports.of_table("any", pd.DataFrame({"@a": [1]}, pd.Index(["=1+1"], name="name")))
    assert pd.read_csv(io.BytesIO(export.files["csv"])).to_dict("list") == {"name": ["'=1+1"], "'@a": [1]}


class Idle(Study):
    command = "idle"

    def networks(self):
        return []

    def compute(self, pictures):
        pass


class Plain(PageReport):
    template = "page.html"

    def answer(self):
        return ["Yes."]

    def methods(self):
        return Methods(self.study, "1")

    def figures(self):
        return {"empty": lambda: new_figure(1)[0] if self.options["draw"] else None}

    def tables(self):
        return {"areas": lambda: pd.DataFrame({"dwell": [1.5]}, pd.Index(["face"], name="area"))}


def publish(data, out, draw):
    with Plain(Idle(Run(out), data), {"draw": draw}).published():
        return sorted(path.name for path in out.glob("[ft]*/*"))


def test_any_report_gets_files_by_naming_them_and_leaves_no_stale_ones(data, tmp_path):
    assert publish(data, tmp_path, True) == ["areas.csv", "areas.tex", "empty.pdf", "empty.png", "empty.svg"]
    assert publish(data, tmp_path, False) == ["areas.csv", "areas.tex"]
    (tmp_path / "tables/areas.tex").write_text("edited")
    with pytest.raises(FixjaxError, match="has changed since"):
        publish(data, tmp_path, False)
