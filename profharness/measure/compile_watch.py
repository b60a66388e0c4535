"""What Dynamo and Inductor did on behalf of one case, whoever called torch.compile."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def _counters() -> Any:
    """Dynamo takes seconds to import, and has nothing to count until someone else has done so."""
    return getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})


def dynamo_compilations() -> int:
    counters = _counters()
    return int(counters["frames"]["total"] + counters["stats"]["unique_graphs"]) if counters else 0


def _totals() -> Counter[str]:
    counters = _counters()
    if not counters:
        return Counter()
    return Counter(
        graphs=counters["stats"]["unique_graphs"],
        breaks=sum(counters["graph_break"].values()),
        limit=sum(count for why, count in counters["unimplemented"].items() if "limit" in why.partition("\n")[0]),
    )


class CompileWatch(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.totals: Counter[str] = Counter()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().strip().partition("\n")[0].removesuffix("Found from :").strip()
        if "skipping cudagraphs" in message and message not in self.messages:
            self.messages.append(message)

    @contextmanager
    def watching(self) -> Iterator[None]:
        logger, before = logging.getLogger("torch._inductor"), _totals()
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            self.totals += _totals() - before
