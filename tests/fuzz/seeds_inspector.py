"""Small jobs as NCCL's Inspector logs them, in separate files and in one."""

import gpusim
from gpusim import inspector


def seeds(scratch):
    small = {"ranks": 2, "steps": 2, "layers": 1, "ranks_per_host": 1}
    for number, (job, options) in enumerate(
        (
            (gpusim.Job(**small), {}),
            (gpusim.Job(**small), {"grouped": True, "interval_us": 200_000, "min_bytes": 8192}),
            (gpusim.Job("pipeline", microbatches=2, **small), {"verbose": True, "grouped": True}),
        )
    ):
        folder = inspector.write(gpusim.simulate(job), scratch / f"inspector{number}", **options)
        files = [path.read_bytes() for path in sorted(folder.iterdir())]
        yield b"\n@@\n".join(files)
        yield b"".join(files)
