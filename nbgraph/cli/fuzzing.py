"""The command `fuzz`: a campaign of random programs, its progress and its report."""

import time
from collections.abc import Iterator
from pathlib import Path

from nbgraph.cli.display import bar
from nbgraph.errors import CheckError
from nbgraph.runtime.cores import allowed_cores

_KINDS = {True: "interpreted", False: "compiled"}


def fuzz(interpreted: int, compiled: int, seed: int, workers: int, minutes: float, folder: Path) -> Iterator[str]:
    """Ctrl-C or an error ends it early, with the report."""
    from nbgraph.testing.campaign import Campaign

    campaign, start = Campaign(range(seed, seed + interpreted), range(seed, seed + compiled), folder), time.monotonic()

    def progress() -> None:
        shown.set_postfix_str(f"{len(campaign.failures)} failed", refresh=False)
        shown.update(sum(each.coverage.programs + len(each.failures) for each in campaign.outcomes.values()) - shown.n)

    trouble = None
    try:
        with bar("fuzzing", total=interpreted + compiled, unit="") as shown:
            campaign.run(workers or allowed_cores(), 60 * minutes, progress)
    except KeyboardInterrupt:
        pass
    except Exception as error:
        trouble = error

    for is_interpreted, outcome in campaign.outcomes.items():
        if wanted := interpreted if is_interpreted else compiled:
            coverage = outcome.coverage
            yield (
                f"{_KINDS[is_interpreted]}: {coverage.programs:,} of {wanted:,} programs passed and "
                f"{len(outcome.failures)} failed. The median has {coverage.median_operators} live operators. "
                f"{outcome.unjudged:,} more were set aside."
            )
            yield from (f"  {line}" for line in coverage.lines())
    yield f"It took {(time.monotonic() - start) / 60:.1f} minutes."
    for failure in campaign.failures:
        yield f"{folder / failure.name}: {failure.message}"
    if trouble:
        raise trouble
    if campaign.failures:
        raise CheckError(f"Some programs failed. Their scripts are in {folder}.")
