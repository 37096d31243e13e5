"""The pages of figures say what the committed results do."""

import re

import support

from experiments import findings, page, tables
from keras_unidrop.evaluation.significance import Difference


def test_the_pages_on_the_papers_rates_are_up_to_date():
    texts, pictures = page.pages()
    assert texts == {path: path.read_text("utf-8") for path in (page.EVIDENCE, page.ABLATIONS)}
    assert set(pictures) == set(support.ROOT.glob("experiments/pictures/*"))


def test_the_tables_of_results_are_up_to_date():
    for path in tables.PAGES:
        text = path.read_text("utf-8")
        assert "<!-- table: " in text and tables.with_fresh_tables(text) == text


def test_the_readme_repeats_the_tables_figures():
    readme = (support.ROOT / "README.md").read_text("utf-8")
    rows = re.findall(r"^\|.*", readme, re.M)
    results = "".join(
        (support.ROOT / f"docs/{n}.md").read_text("utf-8") for n in ("results", "speed")
    )
    figures = re.findall(r"\d+\.\d\d|[\d,]+(?= tokens/s| in keras-hub)", "".join(rows))
    assert len(figures) > 5 and all(f"| {figure} " in results for figure in figures)


def test_a_verdict_follows_the_interval():
    gains = Difference(1, 0.1, 2, 0), Difference(1, -0.1, 2, 0), Difference(-1, -2, -0.1, 0)
    verdicts = [findings._judge((gain, 3))[1] for gain in gains]
    assert verdicts == ["agrees", "within noise", "disagrees"]
    with_margin = [findings._judge((gains[0], 3), margin)[1] for margin in (1, 1.5, 2.5)]
    assert with_margin == verdicts


def test_a_loss_must_lie_beyond_every_seed_of_its_reference():
    def verdict(loss):
        losses = {"unidrop": [1.0, 1.2], **{f"without-{g}": [2] for g in ("feature", "structure")}}
        return findings._less_each({**losses, "without-data": [loss]})[1]

    assert [verdict(loss) for loss in (1.3, 1.1, 0.9)] == ["agrees", "within noise", "disagrees"]
