"""Counts that may be running totals."""

import numpy as np

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.data.options import Reading
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import Column, option


def as_daily(
    rows: Counts, series: np.ndarray, days: np.ndarray, where: Column, reading: Reading
) -> tuple[Counts, bool]:
    """Turn running totals into each day's counts. Also return whether rows taken as daily could be such totals.

    `series` numbers each variant's rows within a segment. With no column of days, rows go by their order.
    """
    order = np.lexsort((days, series))
    earlier = np.full(len(order), -1)
    earlier[order[1:]] = np.where(np.diff(series[order]) == 0, order[:-1], -1)
    before = rows.at(earlier)
    before = Counts(*(part if part is None else part * (earlier >= 0) for part in before))  # type: ignore[arg-type]
    visitors, totals = rows.visitors - before.visitors, rows.totals - before.totals
    falls = (visitors < 0) | ((totals < 0) & (rows.squares is None))
    if reading.rows == "running":
        where.refuse(falls, "{} has less than it had before, so the rows are not running totals")
        new = Counts(visitors, totals, None if rows.squares is None else 0 * totals)
        if rows.squares is None:  # conversions that come late can outnumber a day's new visitors
            where.refuse(
                totals > visitors, "{} gained more conversions than visitors; keep only each variant's last row"
            )
            return new, False
        return new._replace(squares=np.maximum(rows.squares - before.joined(new).squares, 0)), False
    is_later = earlier >= 0
    if reading.rows or not is_later.any():
        return rows, False
    # Running totals stay flat on idle days, and a correction can lower them a little.
    falls_clearly = visitors < -0.01 * before.visitors
    falls_clearly |= (rows.squares is None) & (totals < -np.maximum(0.02 * before.totals, 1))
    growth = rows.visitors[~np.isin(np.arange(len(order)), earlier)].sum() / max(rows.visitors[~is_later].sum(), 1)
    if falls_clearly.any() or growth <= 1:
        return rows, False
    # Over two or three days, daily counts often rise a little by chance.
    if growth >= 1.25 or (not falls.any() and (visitors[is_later] > 0).sum() >= 3 * (~is_later).sum()):
        raise InputError(
            "each variant's counts keep rising, so they may be running totals. If so, add "
            f"{option('rows', 'running')}; if each row has only its own day's visitors, add --rows daily"
        )
    return rows, not falls.any()
