"""Finds the columns that may tell a table's users apart, and hashes one into buckets."""

import re
from collections import Counter

from satcore.bandits._breakdown import BUCKETS, NO_USER
from satcore.logs._reading.samples import NO_VALUE, Column, Sample, agreement

_FEWEST_USERS, _FEWEST_ROWS, _FEWEST_IDS = 10, 50, 200
_MOST_VIEWS_OF_A_USER = 200  # on average: a row with more is a group of users
_PLACEHOLDERS = "0", "0.0", "-1", "unknown", "guest", "anonymous", "(not set)"
_TOKEN, _WHOLE = re.compile(r"(?![\d,]*\.\d*[1-9]\d*$)\S+"), re.compile(r"\d+(\.0)?")

# These are matched against a name's words, in lower case.
ID = r"(?:id|key|hash|uuid|guid|token|no|nr|number|name)"
_PERSON = re.compile(
    r"(.+ )?(user|visitor|customer|client|member|person|subscriber|player|shopper|reader|account"
    rf"|cookie|anon(ymous)?|e ?mail|uid|uuid|(device|distinct|browser)(?= ?id))( pseudo)?( ?{ID})?"
)
_VISIT = re.compile(rf"(.+ )?(session|visit)( ?{ID})?")
_HAS_ID = re.compile(rf"(.*\b{ID}|.*id)")


def names_someone(column: Column) -> bool:
    return bool(_HAS_ID.fullmatch(column.words) or _PERSON.fullmatch(column.words))


def named_users(columns: list[Column], sample: Sample) -> list[Column]:
    """Give the columns that are named for people, or else for their visits.

    One with only a few values holds kinds, such as "new" and "returning", or a report's account.
    """

    def has_people(column: Column) -> bool:
        values = len(column.distinct) - len(_placeholders(column, sample))
        are_ids = sample.counts is None and _HAS_ID.fullmatch(column.words)
        return values >= (2 if are_ids else _FEWEST_USERS)

    people, visits = (
        [each for each in columns if pattern.fullmatch(each.words) and has_people(each)]
        for pattern in (_PERSON, _VISIT)
    )
    return people if any(each.is_full for each in people) else people + visits


def keeping_their_arm(columns: list[Column], sample: Sample) -> list[Column]:
    """Give the columns of ids that nearly always come again under the same arm.

    The bar is high, because a contextual policy also favours one arm for each value of a feature.
    """
    ids = (each for each in columns if len(each.distinct) >= _FEWEST_IDS)
    return [each for each in ids if _stickiness(each, sample) >= 0.95]


def with_many_values(columns: list[Column], sample: Sample) -> list[Column]:
    fewest = 2 * max(len(set(sample.arms)), _FEWEST_USERS)
    return [each for each in columns if len(each.distinct) >= fewest]


def find_users(columns: list[Column], periods: list[Column], sample: Sample) -> list[Column]:
    """Give the columns that could tell the users apart, in whatever language they are named.

    Beside those that are named so, they are those whose values come again under the same arm. If
    there is neither, a column of ids still shows the rows that a faulty join has repeated later on.
    """
    found = named_users(columns, sample)
    others = [each for each in with_many_values(columns, sample) if each not in found]
    # Beside a named column, only a larger unit matters, such as a shop with all its customers.
    sizes = [len(each.distinct) for each in found if each.is_full]
    found += [
        each
        for each in others
        if all(2 * len(each.distinct) <= size for size in sizes)
        and not (each in periods and (found or len(each.distinct) < _FEWEST_IDS))
        and _stickiness(each, sample) >= (0.95 if sizes else 0.5)
    ]
    if not found and not sample.is_whole and sample.counts is None:
        fewest = max(_FEWEST_IDS, 0.99 * len(sample.arms))
        ids = (each for each in others if each not in periods and len(each.distinct) >= fewest)
        found = [each for each in ids if each.is_mostly(_TOKEN)][:1]
    # Columns that part the rows alike, as an id and an address do, are one choice.
    choices = {len(found) > 1 and _partition(each): each for each in reversed(found)}
    return list(choices.values())[::-1]


def rows_may_be_users(periods: list[Column], sample: Sample) -> bool:
    """Tell whether the rows have small counts, and are more than one for each arm and period."""
    counts = [float(each) for each in sample.counts or () if each and _WHOLE.fullmatch(each)]
    if len(counts) < _FEWEST_ROWS or not 1 < sum(counts) / len(counts) <= _MOST_VIEWS_OF_A_USER:
        return False
    days = ((text and text[:10] for text in each.texts) for each in periods)
    return len(counts) > 2 * len(set(zip(sample.arms, *days, strict=True)))


def _stickiness(column: Column, sample: Sample) -> float:
    """Tell how often a value that comes again still has its first arm the last time."""
    if len(column.filled) - len(column.distinct) < _FEWEST_USERS:
        return 0.0
    rows = list(zip(column.texts, sample.arms, strict=True))
    firsts, lasts, times = dict(rows[::-1]), dict(rows), Counter(column.filled)
    repeated = [text for text in column.distinct if times[text] > 1]
    pairs: list[tuple[object, object]] = [(firsts[text], lasts[text]) for text in repeated]
    return agreement(pairs, Counter(last for _, last in pairs))


def _partition(column: Column) -> tuple[object, ...]:
    if len(column.distinct) == len(column.filled):  # the sample cannot tell
        return (column.name,)
    places = {text: place for place, text in enumerate(column.distinct)}
    return tuple(places.get(text or "") for text in column.texts)


def _placeholders(column: Column, sample: Sample) -> list[str]:
    """Give the values that stand for no one: they fill many rows, under several arms or as 0."""
    found = []
    for text, rows in Counter(column.filled).most_common(10):
        if 10 * rows > len(column.texts) and rows > _FEWEST_USERS:
            arms = {arm for own, arm in zip(column.texts, sample.arms, strict=True) if own == text}
            found += [text] if len(arms) > 1 or text.lower() in _PLACEHOLDERS else []
    return found


def user_key(
    column: Column, sample: Sample, parameter: str, buckets: int = BUCKETS
) -> tuple[str, list[str]]:
    """Give SQL for a row's bucket, and the value of the parameter that it may mention.

    An id loses any padding or ".0" that the sample shows it to have.
    """
    text = column.cell.text
    if any(each != each.strip() for each in column.distinct):
        text = f"trim({text})"
    if any(each.endswith(".0") for each in column.distinct):
        text = rf"regexp_replace({text}, '\.0$', '')"
    has_no_one = f"{text} IS NULL OR (strlen({text}) <= 4 AND lower({text}) IN {NO_VALUE})"
    if placeholders := _placeholders(column, sample):
        has_no_one += f" OR list_contains(${parameter}, {column.cell.text})"
    return f"if({has_no_one}, {NO_USER}, {bucket_of(text, buckets)})", placeholders


def bucket_of(sql: str, buckets: int = BUCKETS) -> str:
    return f"(hash({sql}) & {buckets - 1})::INTEGER"
