"""The example on each feature page runs as it is printed."""
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES = ["confirms", "acks-and-retries", "ttl-dead-letters-delays", "limits-and-priorities",
         "routing", "../README"]


@pytest.mark.parametrize("page", PAGES)
def test_the_pages_example_passes_its_own_assertions(page, three_nodes):
    examples = re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.M | re.S)
    assert examples and all("assert " in example for example in examples)
    environment = {**os.environ, "AMQP_URL": three_nodes.urls[0]}
    for example in examples:
        subprocess.run([sys.executable, "-c", example], env=environment, check=True, timeout=60)
