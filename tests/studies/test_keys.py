"""The keys of tables and searches stay the same, since users' files and the published searches are found by them.

A key is the digest of a record with its fields' names. So renaming a field of such a record fails these tests.
"""

import pytest
from helpers import ROOT, jobs_of, write

from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan

DATA = ROOT / "tests" / "fixtures" / "release-0.2.0" / "data"
# A study for each way to split a dataset: its settings, its table's variant, and the key of its first search.
PINNED = [
    ("shop", "ips", "", "v4ad1813", "s55b82df543be6ad"),
    ("shop", "dirl", 'rules = "papers"', "v502ae16", "sbce68f4922407d1"),
    ("shop", "snips-nb", "equal_rows = true", "v972dec1", "se328f6f0d612945"),
    ("shop", "ips", 'validation = "log"\nscore_all = true', "vfddc6d6", "s65004dc0706407a"),
    ("shop", "ips", 'validation = "log"\nlog_alone = true', "ve5a3e6a", "s57e0735be38c879"),
    ("alone", "ips", "", "vfe63320", "s04b38c9a733c82a"),
    ("full", "ips", "ratios = 0.3", "vfef5862", "sd0f36b2a8addbb0"),
    ("full", "ips", "strengths = 1", "veb86238", "sededc34eb7b3979"),
]


@pytest.mark.parametrize(("dataset", "method", "settings", "variant", "search"), PINNED)
def test_a_study_keeps_its_keys(dataset, method, settings, variant, search):
    suite = write("suite.toml", f'[[study]]\nname = "pinned"\n{settings}')
    plan = make_plan(Options(suite, datasets=[dataset], methods=[method], protocol="binary", splits=1, data_dir=DATA))
    (table,) = plan.tables
    (job,) = (job for job in jobs_of(plan) if job.setup.method.name == method)
    assert (table.identity.variant, job.identity.search.key) == (variant, search)
