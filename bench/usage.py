"""What the operator's processes use together, as Linux reports it in /proc."""

import psutil

from robotlb.sandbox.operator import Operator

_MIB = 2**20


def pss(operator: Operator) -> float:
    return sum(process.memory_full_info().pss for process in _processes(operator)) / _MIB


def threads(operator: Operator) -> int:
    return sum(process.num_threads() for process in _processes(operator))


def cpu_seconds(operator: Operator) -> float:
    times = [process.cpu_times() for process in _processes(operator)]
    return sum(each.user + each.system for each in times)


def _processes(operator: Operator) -> list[psutil.Process]:
    control = psutil.Process(operator.pid)
    return [control, *control.children(recursive=True)]
