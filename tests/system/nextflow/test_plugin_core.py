"""The plugin's decisions and its sender need no Nextflow, so their Groovy tests run everywhere."""

import re

import pytest

from tests.support.nextflow import PLUGIN, run_groovy


@pytest.mark.parametrize("name", sorted(path.name for path in PLUGIN.glob("test/*Test.groovy")))
def test_in_groovy(tool, name):
    written = (PLUGIN / "test" / name).read_text().count("@Test")
    output = run_groovy(tool("groovy"), PLUGIN / "test" / name)
    assert re.search(rf"passed={written}, aborted=0, failed=0", output), output
