"""A published work, whole enough to cite."""

import dataclasses
import re
import unicodedata


@dataclasses.dataclass(frozen=True)
class Citation:
    authors: str
    """As BibTeX has them: `Lowe, D. G. and …`."""
    year: int
    title: str
    venue: str
    volume: str = ""
    """Of a journal, with any issue in brackets. Without one, the venue is a conference, or `arXiv:NUMBER`."""
    pages: str = ""
    doi: str = ""
    is_book: bool = False
    """If true, `venue` is the publisher."""

    def __str__(self) -> str:
        place = ", ".join(filter(None, (self.venue, self.volume, self.pages)))
        authors = self.authors.replace(" and others", " et al.").replace(" and ", "; ")
        text = f"{authors} ({self.year}). {self.title}. {place}."
        return f"{text} doi:{self.doi}" if self.doi else text

    @property
    def key(self) -> str:
        """The first author, the year and the title's first long word, as in `lowe2004distinctive`."""
        word = next((word for word in re.findall(r"\w+", self.title) if len(word) > 3), "")
        return re.sub(
            r"[^a-z0-9]", "", unicodedata.normalize("NFKD", f"{self.authors.split(',')[0]}{self.year}{word}").lower()
        )

    def bibtex(self) -> str:
        volume, _, issue = self.volume.removesuffix(")").partition("(")
        if self.is_book:
            entry_type, venue_field = "book", "publisher"
        elif volume or self.venue.startswith(("arXiv", "Transactions")):
            entry_type, venue_field = "article", "journal"
        else:
            entry_type, venue_field = "inproceedings", "booktitle"
        fields = {
            "author": self.authors,
            "title": f"{{{self.title}}}",  # the braces keep the capitals of names
            venue_field: self.venue,
            "year": str(self.year),
            "volume": volume,
            "number": issue,
            "pages": self.pages.replace("–", "--"),
            "doi": self.doi,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{entry_type}{{{self.key},\n{lines}}}\n".replace("&", r"\&")
