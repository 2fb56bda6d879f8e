"""What Perfetto makes of a job that has just been recorded."""

import pytest

from harness import BUILD
from perfetto_engine import PerfettoCase


@pytest.mark.parallel
class InPerfetto(PerfettoCase):
    def test_an_mpi_job(self):
        self.mpirun(3, BUILD / "examples/mpi_train", 20, 1, 10)
        self.assertGreater(self.check(self.out), 0)
