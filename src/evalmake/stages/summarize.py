"""The summarize stage: writes the tables, the comparisons and the page, after a failed run too."""

from evalmake.files import write_json
from evalmake.plan.plan import Plan
from evalmake.progress.metrics import current_result
from evalmake.progress.selection import summary_digest
from evalmake.report.comparisons import RunComparisons, write_comparisons, write_subset_comparisons
from evalmake.report.disagreements import write_disagreements
from evalmake.report.excerpt import Excerpt, Excerpts
from evalmake.report.make_summary import make_summary
from evalmake.report.page import write_page
from evalmake.report.score_table import ScoreTable
from evalmake.report.summary import Summary, by_dataset
from evalmake.report.tables import write_tables
from evalmake.stages.score import score_all


async def summarize(plan: Plan) -> bool:
    """Score what the watcher did not, and write the results. Returns whether every dataset is complete."""
    await score_all(plan, plan.to_score)
    return publish(plan).complete


def publish(plan: Plan) -> Summary:
    results = {pair: current_result(plan, *pair) for pair in plan.config.pairs()}
    summary = make_summary(plan, results)
    write_json(plan.results.summary, summary)
    write_tables(plan.results, summary)
    write_disagreements(plan.results, summary)
    comparisons, excerpts = _comparisons_and_excerpts(plan, summary)
    write_comparisons(plan.results.root / "comparisons.csv", comparisons.metrics + comparisons.classes)
    write_subset_comparisons(plan.results.root / "subset_comparisons.csv", comparisons)
    write_page(plan.results.root / "report.html", summary, comparisons, excerpts)
    write_json(plan.results.summarized, summary_digest(plan, results))
    return summary


def _comparisons_and_excerpts(plan: Plan, summary: Summary) -> tuple[RunComparisons, list[Excerpt]]:
    """Both need the scores files. They are made together, so that each file is read once, one dataset at a time."""
    complete = by_dataset(entry for entry in summary.entries if not entry.error)
    all_pairs = None
    if any(len(entries) > 1 for entries in complete.values()):
        from evalmake.report.all_pairs import AllPairs  # It needs NumPy, which a run of one model need not import.

        all_pairs = AllPairs(summary)
    excerpts = Excerpts(plan, [dataset for dataset, entries in complete.items() if not entries[0].private])
    # Small datasets come first, and the large ones share the room that they leave in the page.
    for entries in sorted(complete.values(), key=lambda entries: entries[0].primary.n):
        tables = [ScoreTable(plan.results, entry) for entry in entries]
        if all_pairs:
            all_pairs.add(tables)
        if not entries[0].private:
            excerpts.add(tables)
    comparisons = all_pairs.finish(list(complete)) if all_pairs else RunComparisons()
    return comparisons, excerpts.made
