"""Numbers as spreadsheets write them, and as people type them in a command."""

import re
from decimal import Decimal

_USUAL_SIGNS = str.maketrans("−–－．，￥", "---.,¥")


def _pattern(decimal_mark: str, group_marks: str) -> re.Pattern[str]:
    # The middle groups may have two digits, as in India's 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}(?P<mark>[{group_marks}\s'’_])(?:\d{{2,3}}(?P=mark))*\d{{3}}"
    return re.compile(
        rf"(?P<sign>[+-]?)\s?(?P<whole>{whole})?(?:{decimal_mark}(?P<part>\d*))?(?P<power>[eE][+-]?\d{{1,3}})?"
    )


#: By decimal mark.
_STYLES = {".": _pattern(r"\.", ","), ",": _pattern(",", ".")}
MARKS = frozenset(_STYLES)


def readings(text: str) -> dict[str, Decimal]:
    """Return the number that `text` would be with each decimal mark that it allows. ``1,234`` allows both."""
    text = re.sub(r"^'|[$€£¥₹₩]", "", text.translate(_USUAL_SIGNS).strip()).strip()
    text = re.sub(r"^\((.*)\)$|^(\d.*)-$", r"-\1\2", text)  # as accountants write a loss
    found = {}
    for mark, pattern in _STYLES.items():
        if (parts := pattern.fullmatch(text)) and (parts["whole"] or parts["part"]):
            if parts["power"] and parts["mark"]:
                continue  # 1.000E+03 has no thousands
            whole = re.sub(r"\D", "", parts["whole"] or "0")
            found[mark] = Decimal(f"{parts['sign']}{whole}.{parts['part'] or 0}{parts['power'] or ''}")
    return found


def as_counts(text: str) -> dict[str, Decimal]:
    """Keep the readings that are whole. Nobody gives a count three decimals, so ``1.000`` is a thousand."""
    whole = {mark: number for mark, number in readings(text).items() if number == number.to_integral_value()}
    largest = max(map(abs, whole.values()), default=None)
    return {mark: number for mark, number in whole.items() if abs(number) == largest}


def as_shares(text: str) -> dict[str, Decimal]:
    """Also read a percentage."""
    number, sign, rest = text.partition("%")
    return {mark: value.scaleb(-2 * len(sign)) for mark, value in readings(number).items() if not rest}


def typed_count(text: str) -> int | None:
    """Read ``1000000``, ``1,000,000`` or ``1e6``. ``1.000`` is refused, since its point could be either mark."""
    number = as_counts(text).get(".")
    return None if number is None else int(number)


def typed_numbers(text: str) -> list[float] | None:
    """Read ``0.1,0.12``, ``10%, 12%`` or ``90/10``. Return None if a comma may have been meant as a decimal mark."""
    items = [item for item in re.split(r"[,;:/\s]+", re.sub(r"\s+%", "%", text)) if item]
    found = [as_shares(item).get(".") for item in items]
    is_mixed = len({item.endswith("%") for item, number in zip(items, found, strict=True) if number}) > 1
    # Two kinds of separator, or a leading zero, give a decimal comma away.
    has_decimal_comma = re.search(r"\d,\d.*[;:/ ]|[;:/ ].*\d,\d|,0\d", text.strip()) and "." not in text
    if not found or None in found or is_mixed or has_decimal_comma:
        return None
    return [float(number or 0) for number in found]
