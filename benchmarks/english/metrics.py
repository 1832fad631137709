"""Measured values, their targets, and their text and JSON forms."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Metric:
    """A `value` in `unit`, with inclusive bounds. The unit "%" marks a fraction."""

    name: str
    value: float
    unit: str = ""
    minimum: float | None = None
    maximum: float | None = None
    detail: str = ""

    @property
    def is_met(self):
        """Whether `value` is within the bounds, or None without bounds. NaN is out of bounds."""
        if self.minimum is None and self.maximum is None:
            return None
        is_above = self.minimum is None or self.value >= self.minimum
        return bool(is_above and (self.maximum is None or self.value <= self.maximum))

    def to_dict(self):
        value = None if self.value != self.value else self.value  # JSON has no NaN
        return asdict(self) | {"value": value, "is_met": self.is_met}

    def format_line(self):
        bounds = [
            f"{operator} {self._format_value(bound)}"
            for operator, bound in ((">=", self.minimum), ("<=", self.maximum))
            if bound is not None
        ]
        status = {True: "met", False: "NOT MET", None: ""}[self.is_met]
        value = self._format_value(self.value)
        return (
            f"  {self.name:58}{value:>14}  {self.detail:24}{' '.join(bounds):16}{status}".rstrip()
        )

    def _format_value(self, value):
        return f"{value:.1%}" if self.unit == "%" else f"{value:.4g} {self.unit}".rstrip()


def compute_rate(name, flags, **bounds):
    """Return the fraction of `flags` that are true, or NaN if there are none."""
    flags = [bool(flag) for flag in flags]
    value = sum(flags) / len(flags) if flags else float("nan")
    return Metric(name, value, "%", detail=f"{sum(flags)} of {len(flags)}", **bounds)


def compute_hourly_rate(name, count, seconds, **bounds):
    hours = seconds / 3600
    return Metric(name, count / hours, "an hour", detail=f"{count} in {hours:.2f} h", **bounds)
