"""The clock of every benchmark but those of whole commands."""

import resource
import time


def get_cpu_seconds():
    """Return the CPU time of this process and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
