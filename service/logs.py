"""Where the service's processes write their messages, and in what form."""

import logging

from .settings import Settings


def set_up_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json" or settings.log_requests:
        handler.setFormatter(_structured(settings.log_format))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%X"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("qloop").setLevel(logging.INFO)


def _structured(log_format: str) -> logging.Formatter:
    from structlog import dev, processors, stdlib

    stamps = [stdlib.add_log_level, stdlib.ExtraAdder(), processors.TimeStamper("iso")]
    renderer = (
        processors.JSONRenderer() if log_format == "json" else dev.ConsoleRenderer(colors=False)
    )
    return stdlib.ProcessorFormatter(
        foreign_pre_chain=stamps,  # type: ignore[arg-type]
        processors=[
            stdlib.ProcessorFormatter.remove_processors_meta,
            processors.format_exc_info,
            renderer,
        ],
    )
