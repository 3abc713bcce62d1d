import logging
import sys

name = sys.argv[1]


def fail_twice():
    try:
        {}["card"]
    except KeyError as error:
        raise ValueError("declined") from error


if name == "uncaught":
    fail_twice()

log = logging.getLogger("shop")
charged = lambda: log.info("charged jobId=568")
if name == "basic":
    logging.basicConfig(level="INFO", stream=sys.stdout)
elif name == "cookbook":
    logging.basicConfig(level="INFO", stream=sys.stdout, format="%(asctime)s - %(name)s - %(levelname)s - %(message)s")
elif name == "json":
    from pythonjsonlogger.jsonlogger import JsonFormatter

    logging.basicConfig(level="INFO", stream=sys.stdout)
    logging.root.handlers[0].setFormatter(JsonFormatter("%(asctime)s %(levelname)s %(message)s"))
    charged = lambda: log.info("charged", extra={"jobId": 568})
elif name.startswith("loguru"):
    from loguru import logger as log

    log.remove()
    log.add(sys.stdout, serialize=name == "loguru-json")
else:
    import structlog
    from structlog import processors

    if name == "structlog-logfmt":
        first = [processors.add_log_level, processors.TimeStamper("iso"), processors.format_exc_info]
        structlog.configure([*first, processors.LogfmtRenderer()])
    log = structlog.get_logger()
    charged = lambda: log.info("charged", jobId=568)

charged()
log.warning("slow")
try:
    fail_twice()
except ValueError:
    log.exception("declined")
