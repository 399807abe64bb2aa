"""What a plan's numbers mean, in plain sentences."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbandit.ab import choice, split_check, wording
from jaxbandit.ab.wording import amount, percent, probability
from jaxbandit.reading.column import listed

if TYPE_CHECKING:
    from jaxbandit.ab.study import Study

_HOW = {"pooled": "", "weighted": ", weighted so that batches count equally,", "stratified": ", stratified by batch,"}


def _reaching(study: "Study") -> pd.DataFrame:
    if study.power is None:
        return study.table.iloc[:0]
    return choice.reaching(study.table, study.designs, study.power, study.timeline.visitors)


def candidates(study: "Study") -> list[str]:
    """Return the designs that lose least with enough power or, failing that, those that need the fewest visitors."""
    if study.power is None or not study.world.has_a_lift:
        return []
    least_loss = choice.as_good_as_the_best(_reaching(study), "conversions_lost")
    return least_loss or choice.as_good_as_the_best(study.table, "visitors_needed")


def _length(study: "Study", visitors: float, error: float = 0) -> str:
    text = f"about {_rough(visitors)} visitors" if error else f"{visitors:,.0f} visitors"
    if not study.daily_visitors:
        return text
    days = math.ceil(round(visitors / study.daily_visitors, 6))
    return f"{text} ({days:,} day{'s' * (days != 1)})"


def _rough(visitors: float) -> str:
    return f"{float(f'{visitors:.2g}'):,.0f}"


def unit(study: "Study") -> str:
    if study.world.stds is not None:
        return "units of the metric"
    return "conversions" if study.world.sign > 0 else "good outcomes"


def variants(study: "Study") -> Iterator[str]:
    """Yield a line for each."""
    means, is_rate, past = study.world.means[:, 0], study.world.stds is None, study.past
    for place, name in enumerate(study.names):
        facts, lift = [], means[place] - means[0]
        if past is not None and study.chance_best is not None:
            seen = wording.level(past.seen.means[place].item(), is_rate)
            facts += [f"{seen} in {past.seen.visitors[place].item():,.0f} past visitors"]
            facts += [f"{probability(study.chance_best.iloc[place])} likely to be best"]
        if study.world.posterior is None:
            relative = f", or {100 * lift / abs(means[0]):+.3g}%" if means[0] else ""
            change = f" ({wording.difference(lift, is_rate)}{relative})" if lift else ""
            facts += [f"{'planned at ' * bool(facts)}{wording.level(means[place], is_rate)}{change}"]
            facts += [] if is_rate else [f"standard deviation {study.world.stds_at(study.world.means)[place, 0]:,.4g}"]
        yield f"{name}{' (control)' * (place == 0)}: {'; '.join(facts)}"


def summary(study: "Study") -> pd.DataFrame:
    table = study.table
    columns = {
        "Lost": table["conversions_lost"].map(amount),
        "Power": table["power"].map(probability),
        "Wrong winner": table["wrong_winner"].map(probability),
        "False positives": table["false_positives"].map(probability) + np.where(table["keeps_level"], "", " (!)"),
    }
    if study.power is not None:
        sizes = zip(table["visitors_needed"], table["visitors_needed_sem"], strict=True)
        columns["Days needed" if study.daily_visitors else "Visitors needed"] = [_size(study, *size) for size in sizes]
    columns["Rule"] = [str(design.rule) for design in study.designs.values()]
    return pd.DataFrame(columns, table.index).rename_axis("Design")


def key(study: "Study") -> str:
    """Explain the summary's columns."""
    needed = f" The length needed is for {percent(study.power)} power." if study.power else ""
    return f"Means over {study.runs:,} simulated experiments. Losses are in {unit(study)}.{needed}"


def _size(study: "Study", visitors: float, error: float) -> str:
    if not math.isfinite(visitors):
        return "too many"
    if study.daily_visitors:
        return f"{math.ceil(round(visitors / study.daily_visitors, 6)):,}"
    return _rough(visitors) if error else f"{visitors:,.0f}"


def rule_of(study: "Study", name: str) -> str:
    design, is_rate = study.designs[name], study.world.stds is None
    rule, is_even = design.rule, np.ptp(study.split) == 0
    steady = "Split the visitors " + ("evenly" if is_even else " / ".join(map(percent, study.split)))
    floor, control_share = percent(study.floor), percent(study.control_share or 0)
    split = {
        "thompson": "Split each batch by Thompson sampling",
        "thompson_floor": f"Split each batch by Thompson sampling, but give every variant {floor} of it first",
        "thompson_control": f"Give the control {control_share}, and split the rest by Thompson sampling",
        "top_two": "Split each batch by top-two Thompson sampling",
    }.get(name, steady)
    when = (
        "at the end"
        if math.isinf(design.test_visitors)
        else f"once, on the first {_length(study, design.test_visitors)}"
    )
    if rule.effect is not None:
        tuned = wording.difference(rule.effect, is_rate).removeprefix("+")
        test = f"its sequential probability ratio, tuned to a lift of {tuned}, is above {math.exp(rule.threshold):.4g}"
    else:
        test = f"its |z|{_HOW[rule.weighting]} is above {rule.threshold:.2f}"
    after = " Then serve the leader." * math.isfinite(design.test_visitors)
    if design.peeks:
        when, after = "after every batch", " Stop when there is a winner, and serve it."
    return f"{split}. Test {when}: a challenger differs from the control if {test}.{after}"


def _readout_command(study: "Study", name: str) -> str:
    rule, words = study.designs[name].rule, ["jaxbandit readout FILE"]
    words += [f"--daily-looks --lift {rule.effect:.4g}"] if rule.effect is not None else []
    if rule.weighting != "pooled":
        words += [
            f"--split adaptive --method {rule.weighting}",
            *[f"--floor {study.floor:g}"] * (name == "thompson_floor"),
        ]
    elif np.ptp(study.split):
        words += ["--split " + ",".join(f"{share:.4g}" for share in study.split)]
    words += ["--less-is-better"] * (study.world.sign < 0) + [f"--alpha {study.alpha:g}"] * (study.alpha != 0.05)
    return " ".join(words)


def paragraphs(study: "Study") -> Iterator[str]:
    if study.world.has_a_lift:
        yield " ".join([*_recommendation(study), *_costs(study)])
        if name := study.recommended:
            yield f"The rule for {name}: {study.rules[name]} To apply it, run: {_readout_command(study, name)}"
        yield " ".join(_findings(study, study.recommended or "fixed"))
    else:
        yield "The variants are equally good on average, so there is no difference to find, and power is only chance."
    if cautions := [*_cautions(study)]:
        yield " ".join(cautions)


def _recommendation(study: "Study") -> Iterator[str]:
    if study.power is None:
        return
    wanted, found = f"{percent(study.power)} power", candidates(study)
    if not found:
        yield f"No sound design reaches {wanted}, even with many times more visitors."
    elif _reaching(study).empty:
        size = _length(study, *study.table.loc[found[0], ["visitors_needed", "visitors_needed_sem"]])
        yield f"No design reaches {wanted} with {_length(study, study.timeline.visitors)}."
        yield f"Use {found[0]}, which needs {size}."
    else:
        reason = (
            "none loses clearly less, and it is the simplest of those that tie" if found[1:] else "it loses the least"
        )
        yield f"Use {found[0]}. Of the designs that keep their false-positive level and reach {wanted}, {reason}."


def _costs(study: "Study") -> Iterator[str]:
    lost, power = study.table["conversions_lost"], study.table["power"]
    opening = (
        f"Over {_length(study, study.timeline.visitors)}, a fixed split loses {amount(lost['fixed'])} {unit(study)}"
    )
    others = [name for name in dict.fromkeys(["test_then_serve", study.recommended]) if name and name != "fixed"]
    others = [f"{name} loses {amount(lost[name])}" for name in others if amount(lost[name]) != amount(lost["fixed"])]
    yield f"{opening} against always serving the best variant{''.join(f'; {each}' for each in others)}."
    passed_over = study.table.drop(_reaching(study).index).query("keeps_level")
    close = passed_over.index[passed_over["power"] + 2 * passed_over["power_sem"] >= (study.power or 2)]
    if len(close) and lost[name := lost[close].idxmin()] < 0.95 * lost[study.recommended or "fixed"]:
        yield f"{name} loses {amount(lost[name])}, but its power is too near the power wanted to be sure of."
    cheapest = choice.as_good_as_the_best(study.table, "conversions_lost")
    if cheapest and study.recommended not in cheapest:
        name, its_power = cheapest[0], probability(power[cheapest[0]])
        yield f"If you need no proof, {name} loses only {amount(lost[name])}, but its power is {its_power}."


def _findings(study: "Study", name: str) -> Iterator[str]:
    row, found = study.table.loc[name], study.findings.loc[name].iloc[1:]
    yield (
        f"With {name}, the right winner is declared in {probability(row['right_winner'])} of experiments, and a wrong "
        f"one in {probability(row['wrong_winner'])}."
    )
    if study.world.posterior is not None:
        yield "Those are averages over the true values that the past results allow."
        for variant, each in found.nlargest(4, "found_better").iterrows():
            better, worse = probability(each["found_better"]), probability(each["found_worse"])
            yield f"{variant} is found better than the control in {better}, and worse in {worse}."
        yield "To plan for the least lift that matters to you, give --lift or --relative-lift."
    elif not (harmful := found["catches_harm"].dropna()).empty:
        caught = [f"{variant} in {probability(chance)}" for variant, chance in harmful.items()]
        yield f"Harm is caught in this share of experiments: {listed(caught, 12)}."


def _cautions(study: "Study") -> Iterator[str]:
    table, level = study.table, percent(study.alpha)
    broken = table[~table["keeps_level"] & (table["false_positives"] > study.alpha)]
    if not broken.empty:
        rates = listed([f"{probability(rate)} for {name}" for name, rate in broken["false_positives"].items()])
        yield f"(!) Among equal variants, false positives are {rates}, against a level of {level}, so do not use that."
    pooled = table["pooled_false_positives"]
    fooled = pooled[table["keeps_level"] & (pooled - 3 * table["pooled_false_positives_sem"] > 1.2 * study.alpha)]
    fooled = fooled[[study.designs[name].rule.weighting != "pooled" for name in fooled.index]]
    if not fooled.empty:
        yield (
            f"Never judge an adaptive design by the usual test of its totals: after {fooled.idxmax()}, that gives "
            f"{probability(fooled.max())} false positives."
        )
    if (past := study.past) is not None:
        visitors = past.seen.visitors
        p_value = max(split_check.mismatch(visitors, shares[:, None]) for shares in (study.split, 1 + 0 * study.split))
        if past.attrs.get("split_moves"):
            yield "The past split moved over time, so the past means are adjusted for the days that each variant had."
        else:
            remedy = "nothing is wrong, and --split plans for the same again"
            yield from wording.wrong_split(visitors[:, 0], p_value, "evenly in the past experiment", remedy)
        if past.posterior.stds is not None and past.distributions is None:
            yield "The metric is simulated as normal, since only its mean and spread are known."
        yield from past.attrs.get("notes", ())
