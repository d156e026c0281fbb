"""These sentences say how a table's best row compares with the baseline, and with the runner-up."""

from collections import Counter

from mnar.reports.naming import listed, short_name, subset_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.statistics.ranking import Ranking, column_of, gain_column, ranking_column
from mnar.reports.statistics.verdicts import Verdict

_MOST_NAMES = 3


def sentences_on_leader(table: ResultTable) -> list[str]:
    """Return one to three sentences on which method is best in a table, of which the first can stand alone."""
    rankings = [ranking_column(table, setting) for setting in table.data_settings]
    rankings = [ranking for ranking in rankings if ranking.cells]
    if not rankings:
        return ["No row has finished yet."]
    first = rankings[0]
    title = first.metric.title
    if first.metric.is_blind:
        return [f"Every method scores alike on {title}, so none is the best."]
    if not first.direction:
        return [f"{title} is neither good nor bad, so no row is the best."]
    if not first.has_enough_rows:
        return ["The weights of the test rows are too uneven to say which method is the best."]
    sentences = _on_one_setting(first) if len(rankings) == 1 else _on_several_settings(rankings)
    return [sentence for sentence in sentences if sentence][:3]


def best_in_words(ranking: Ranking, subject: str = "") -> list[str]:
    """Say how the best method of a ranking compares with the baseline and with the runner-up.

    `subject`, such as "It", replaces the best method's name.
    """
    best, *others = ranking.cells
    gains = gain_column(ranking.table, best.data_setting)
    subject = subject or _name(ranking, best) + (", the baseline," if best is gains.baseline else "")
    has_best = f"{subject} has the best {ranking.metric.title}"
    runner_up = others[0] if others else None
    compared_with = gains.baseline if gains.baseline not in (None, best) else runner_up
    verdict = gains.verdict(best, compared_with) if compared_with else None
    if not compared_with or not verdict:
        return [f"{has_best}."]

    # If the gains are in another metric than the ranking, each sentence names its own.
    is_same_metric = gains.metric == ranking.metric
    in_gain_metric = "" if is_same_metric else f" in {gains.metric.title}"
    in_ranking_metric = "" if is_same_metric else f" in {ranking.metric.title}"
    conjunction = "and" if verdict.level > 0 else "but"
    sentences = [f"{has_best}, {conjunction} {verdict.against(_name(gains, compared_with))}{in_gain_metric}."]
    if runner_up and runner_up is not compared_with:
        lead = ranking.verdict(best, runner_up)
        if lead is Verdict.NO_CLEAR_DIFFERENCE:
            sentences.append(f"Its lead{in_ranking_metric} over {_name(ranking, runner_up)} may be luck.")
        elif lead:
            sentences.append(f"It {lead.against(_name(ranking, runner_up))}{in_ranking_metric}.")
    return sentences


def _on_one_setting(ranking: Ranking) -> list[str]:
    """Say which method is best and which beat the baseline, for a study that does not vary its data.

    The last sentence may be empty.
    """
    table, best = ranking.table, ranking.cells[0]
    if len(ranking.cells) == 1:
        return [f"{_name(ranking, best)} is the only row that is ranked."]
    sentences = best_in_words(ranking)
    if table.dataset.is_log_alone:
        weighted = column_of(table, best.data_setting, "weighted", table.ranked_by)
        if weighted.has_enough_rows and weighted.cells and weighted.cells[0] is not best:
            sentences.append(f"With weighted test rows, {_name(weighted, weighted.cells[0])} is the best.")
    return [*sentences, _other_winners(ranking)]


def _other_winners(ranking: Ranking) -> str:
    """Return a sentence naming the methods besides the best that significantly beat the baseline, or "" if none do."""
    baseline = ranking.baseline
    if not baseline:
        return ""
    names = [_name(ranking, cell) for cell in ranking.cells[1:] if ranking.verdict(cell, baseline) is Verdict.BETTER]
    if not names:
        return ""
    too = " too" if ranking.verdict(ranking.cells[0], baseline) is Verdict.BETTER else ""
    return f"{_subject_and_verb(names)} better than {_name(ranking, baseline)}{too}."


def _on_several_settings(rankings: list[Ranking]) -> list[str]:
    """Say which methods most often win, for a study that varies its data and so has a ranking for each condition.

    Some of the sentences may be empty.
    """
    leaders = Counter(_name(ranking, ranking.cells[0]) for ranking in rankings)
    ((leader, count),) = leaders.most_common(1)
    most_often = f"{leader} has the best {rankings[0].metric.title} in {count} of the {len(rankings)} settings."
    table = rankings[0].table
    which_rows = f"These results are on the {subset_name(table, table.main_subset)}." if len(table.subsets) > 1 else ""
    return [_most_often_ahead(rankings), most_often, which_rows]


def _most_often_ahead(rankings: list[Ranking]) -> str:
    """Return a sentence naming the methods that most often beat the baseline significantly in these rankings.

    If no method is ever "better", it counts the verdict "likely better" instead.
    """
    baselines = {ranking: ranking.baseline for ranking in rankings if ranking.baseline and ranking.tested}
    if not baselines:
        return ""
    first = next(iter(baselines))
    baseline = _name(first, baselines[first])
    for verdict in (Verdict.BETTER, Verdict.LIKELY_BETTER):
        ahead = Counter(
            _name(ranking, cell)
            for ranking, row in baselines.items()
            for cell in ranking.cells
            if ranking.verdict(cell, row) is verdict
        )
        if ahead:
            most = max(ahead.values())
            names = [name for name in ahead if ahead[name] == most]
            return f"{_subject_and_verb(names)} {verdict} than {baseline} in {most} of the {len(rankings)} settings."
    return f"No method is shown to be better than {baseline} in any setting."


def _subject_and_verb(names: list[str]) -> str:
    """Join methods' names and add "is" or "are", as in "IPS and DIRL are"."""
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} others"]
    return f"{listed(names)} {'is' if len(names) == 1 else 'are'}"


def _name(ranking: Ranking, cell: ResultCell) -> str:
    """Return a method's name for use in a sentence, without any "(stale)" after it."""
    return short_name(ranking.table, cell, marked=False)
