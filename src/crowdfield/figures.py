"""Numbers in sentences."""


def figure(value: float, signed: bool = False) -> str:
    """Three significant digits, with no exponent for the sizes that people write out."""
    rounded, sign = float(f"{value:.3g}") + 0.0, "+" * signed
    return f"{rounded:{sign},.0f}" if 1000 <= abs(rounded) < 1e9 else f"{rounded:{sign}.3g}"
