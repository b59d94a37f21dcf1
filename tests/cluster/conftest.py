import json
import subprocess

import pytest


class Load:
    """A `warren bench` in progress."""

    def __init__(self, warren, arguments):
        self.process = subprocess.Popen([warren, "bench", "--json", *map(str, arguments)],
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def await_confirms(self):
        """Returns at the next line of progress that shows confirms."""
        for line in self.process.stderr:
            if "confirmed/s" not in line:
                pytest.fail(line)
            if float(line.split()[2]) > 0:
                return
        pytest.fail("the load ended early")

    def finish(self, status=0):
        """The report, with what was written to stderr under "errors"."""
        output, errors = self.process.communicate(timeout=90)
        assert self.process.returncode == status, errors
        assert "Sanitizer" not in errors and "runtime error" not in errors, errors
        return {**json.loads(output or "{}"), "errors": errors}

    def stop(self):
        self.process.terminate()
        return self.finish()


@pytest.fixture
def bench(request, warren):
    """bench("--size 16", url, ...) starts a Load. The first argument is split at spaces."""
    def start(options, *arguments):
        load = Load(warren, [*options.split(), *arguments])
        request.addfinalizer(load.process.kill)
        return load

    return start
