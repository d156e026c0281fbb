"""Reading a suite file into studies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnar.datasets.errors import InputError, unknown
from mnar.datasets.toml_file import Section
from mnar.studies.protocols.base import METRICS, PROBES, PROTOCOLS
from mnar.studies.protocols.exposure import EXPOSURE_RULES

_BUILT_IN = Path(__file__).parent / "suites"


@dataclass(frozen=True)
class Study:
    """The fields are the keys of a [[study]] table."""

    name: str
    title: str
    datasets: tuple[str, ...]
    protocols: tuple[str, ...]
    methods: tuple[str, ...]  # empty for every method that is not excluded
    exclude: tuple[str, ...]
    keep_methods: bool
    backbones: tuple[str, ...]
    metrics: tuple[str, ...]  # empty for the protocol's usual ones
    trials: int
    seeds: int
    splits: int
    space: Section
    space_on: dict[str, Section]
    variants: dict[str, Section]
    sweep: Section
    validation: tuple[str, ...]
    equal_rows: bool
    log_shares: tuple[float, ...]
    ratios: tuple[float, ...]
    exposure: str
    improvement: str
    published: bool


@dataclass(frozen=True)
class Suite:
    description: str
    studies: list[Study]


def built_in_suites() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_suite(name: str | Path) -> Suite:
    """A built-in suite by its name, or a file by its path."""
    if name in built_in_suites():
        name = _BUILT_IN / f"{name}.toml"
    elif not Path(name).is_file() and not str(name).lower().endswith(".toml"):
        raise unknown("suite", str(name), built_in_suites())
    toml = Section.read(Path(name))
    toml.allow("description", "study")
    studies = [
        _study(Section(entries, f"{Path(name).name}, study {entries.get('name', number)}"))
        for number, entries in enumerate(toml.many("study", dict), 1)
    ]
    if not studies or len({study.name for study in studies}) < len(studies):
        raise toml.error("a suite needs one or more [[study]] tables, each with a name of its own")
    return Suite(toml.one("description", str) or "", studies)


def _study(toml: Section) -> Study:
    toml.allow(*Study.__dataclass_fields__)
    variants, sweep = _sections(toml, "variants"), toml.section("sweep")
    return Study(
        name=toml.required("name", str),
        title=toml.one("title", str) or toml.required("name", str),
        datasets=toml.many("datasets", str) or ("coat",),
        protocols=_among(toml, "protocols", tuple(PROTOCOLS)) or tuple(PROTOCOLS),
        methods=toml.many("methods", str),
        exclude=toml.many("exclude", str),
        keep_methods=bool(toml.one("keep_methods", bool) or variants or sweep.entries),
        backbones=toml.many("backbones", str) or ("mf",),
        metrics=_among(toml, "metrics", METRICS + PROBES),
        trials=_count(toml, "trials", 30),
        seeds=_count(toml, "seeds", 5),
        splits=_count(toml, "splits", 1),
        space=toml.section("space"),
        space_on=_sections(toml, "space_on"),
        variants=variants,
        sweep=sweep,
        validation=_among(toml, "validation", ("unbiased", "log")) or ("unbiased",),
        equal_rows=bool(toml.one("equal_rows", bool)),
        log_shares=_shares(toml, "log_shares", whole=True),
        ratios=_shares(toml, "ratios", whole=False),
        exposure=_among(toml, "exposure", tuple(EXPOSURE_RULES))[0] if toml.one("exposure", str) else "positive",
        improvement=toml.one("improvement", str) or "",
        published=bool(toml.one("published", bool)),
    )


def _sections(toml: Section, key: str) -> dict[str, Section]:
    table = toml.section(key)
    return {name: table.section(name) for name in table.entries}


def _among(toml: Section, key: str, known: tuple[str, ...]) -> tuple[str, ...]:
    for value in (values := toml.many(key, str)):
        if value not in known:
            raise toml.error(str(unknown(f"value of {key}", value, known)))
    return tuple(dict.fromkeys(values))


def _count(toml: Section, key: str, default: int) -> int:
    count = toml.one(key, int)
    return default if count is None else checked_count(f"{toml.where}: {key}", count)


def checked_count(what: str, count: Any) -> int:
    if type(count) is not int or not 1 <= count <= 10_000:
        raise InputError(f"{what} must be a whole number from 1 to 10,000, not {count!r}.")
    return count


def _shares(toml: Section, key: str, *, whole: bool) -> tuple[float, ...]:
    shares = toml.many(key, float)
    if not all(0 < share < 1 or (whole and share == 1) for share in shares):
        raise toml.error(f"{key} must lie between 0 and 1")
    return tuple(dict.fromkeys(shares))
