"""Several certificates that hold together. Stored models name this module."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .certificate import ERROR, Certificate, format_confidence, format_limit, metric_title
from .table import Table

_TITLES = ("metric", "class", "guarantee", "estimate", "best constant", "errors", "samples")
# The columns from this one on hold figures, and are aligned to the right.
_FIRST_FIGURE = 2


@dataclass(frozen=True, repr=False)
class Report:
    """Certificates for several metrics or classes, which all hold together.

    :func:`certify` returns one when it is given a list of metrics or of classes. It prints as a
    table, in a terminal and in a notebook. Iterate over it to get the certificates, or look one up
    by position, as ``report["recall"]``, or as ``report["recall", label]``.

    Attributes
    ----------
    certificates : tuple of Certificate
        One for each line of the table. Each had an equal share of `delta`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_margins import certify
    >>> X, y = make_classification(2000, weights=[0.9], class_sep=2, random_state=0)
    >>> model = GaussianNB().fit(X[:1000], y[:1000])
    >>> report = certify(model, X[1000:], y[1000:], metric=["recall", "precision"])
    >>> len(report), report["recall"].bound < report["recall"].estimate
    (2, True)
    """

    certificates: tuple[Certificate, ...]

    @property
    def delta(self) -> float:
        """The probability that any line is wrong."""
        delta = self.certificates[0].delta
        assert delta is not None
        return delta

    @property
    def rigorous(self) -> bool:
        """Whether every hypothesis that code can check holds, for every line."""
        return all(certificate.rigorous for certificate in self)

    def to_dict(self) -> dict[str, Any]:
        """Return `delta`, `rigorous` and a list of the certificates, as built-in types."""
        certificates = [certificate.to_dict() for certificate in self]
        return {"delta": self.delta, "rigorous": self.rigorous, "certificates": certificates}

    def to_markdown(self) -> str:
        """Return the table, with the sentences around it, as Markdown."""
        return self._table().to_markdown()

    def __len__(self) -> int:
        return len(self.certificates)

    def __iter__(self) -> Iterator[Certificate]:
        return iter(self.certificates)

    def __getitem__(self, key: int | str | tuple[str, Any]) -> Certificate:
        if not isinstance(key, str | tuple):
            return self.certificates[key]
        found = [each for each in self if key in (each.metric, (each.metric, each.pos_label))]
        if len(found) != 1:
            keys = [(certificate.metric, certificate.pos_label) for certificate in self]
            raise KeyError(f"{key!r} names {len(found)} lines of the report. Use one of {keys}.")
        return found[0]

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table().to_html()

    def _heading(self) -> str:
        claim = f"confidence {format_confidence(self.delta)}, all of these guarantees hold together"
        if self.certificates[0].grouped:
            claim += " within a new group, on average"
        if self.rigorous:
            return f"With {claim}."
        if all(certificate.vacuous for certificate in self):
            return "NOT RIGOROUS. A hypothesis fails, so nothing is guaranteed."
        return f"NOT RIGOROUS. Only if the caveats below did not apply could one say: with {claim}."

    def _table(self) -> Table:
        titles = [*_TITLES, "groups"] if self.certificates[0].grouped else [*_TITLES]
        lines = [_cells(certificate)[: len(titles)] for certificate in self]
        sides = ("<" * _FIRST_FIGURE).ljust(len(titles), ">")
        return Table(titles, lines, sides, self._heading(), self._footnotes())

    def _footnotes(self) -> list[str]:
        caveats = [f"Caveat: {cause} {remedy}" for each in self for cause, remedy in each.caveats]
        return list(
            dict.fromkeys([*caveats, *(text for each in self for text in each.assumptions)])
        )


def _cells(certificate: Certificate) -> list[str]:
    sign, label = "≤" if certificate.metric == ERROR else "≥", certificate.pos_label
    is_void = certificate.vacuous and not certificate.rigorous
    figures = certificate.estimate, certificate.baseline
    return [
        metric_title(certificate.metric),
        "-" if label is None else str(label),
        "none" if is_void else f"{sign} {format_limit(certificate.bound, certificate.metric)}",
        *("-" if figure is None else f"{figure:.2%}" for figure in figures),
        *(str(certificate.facts.get(name, "-")) for name in ("n_errors", "n_samples", "n_groups")),
    ]
