from xml.etree import ElementTree

from sklearn.naive_bayes import GaussianNB

import sklearn_margins as sm


def test_long_names_options_and_caveats_fit_a_terminal_whole(blobs):
    scorers = [sm.bound_stable_compression.with_options(delta=0.01, sharp=True), sm.bound_test_set]
    table = sm.compare_bounds({"§" * 150: sm.MaxMarginSVC()}, *blobs(), cv=2, bounds=scorers)
    text = str(table)
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("§") == 150
    assert table["caveats"][0] in " ".join(text.split())
    assert text.count(f" {table['cv_error'][0]:.2%}  bound") == 1


def test_a_notebook_gets_the_same_cells_and_names_stay_text(blobs):
    models = {"<b>$a$ & b</b>": sm.MaxMarginSVC(gamma=0.5), "<i>two\nlines": GaussianNB()}
    table = sm.compare_bounds(models, *blobs(), cv=2, bounds=sm.bound_compression)
    page = ElementTree.fromstring(table._repr_html_())
    assert {each.tag for each in page.iter()} == {
        "div",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "p",
    }
    assert "mathjax_ignore" in page.get("class")
    rows = [[cell.text or "" for cell in row] for row in page.iter("tr")]
    assert [row[0] for row in rows] == ["estimator", "<b>$a$ & b</b>", r"<i>two\nlines"]
    for row, line in zip(rows, str(table).splitlines(), strict=False):
        assert " ".join(row).split() == line.split()
    assert page[-1].text == str(table).splitlines()[-1]
