"""A plan as text."""

from keras_unidrop.patching.plan import Plan, Site

_PLACES = {
    "input": "input of",
    "output": "output of",
    "heads": "heads before",
    "block": "block of",
    "tokens": "output of",
}


class Description(str):
    """Text that also shows as it is at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def describe_plan(plan: Plan, heading: str, notes: list[str]) -> Description:
    """Returns a line for each site, then the notes, and then what was not reached."""
    lines = [heading, *(_line(plan, site) for site in plan.sites), *notes]
    if plan.gaps:
        lines += ["Not reached:", *(f"  {gap}" for gap in plan.gaps)]
    return Description("\n".join(lines))


def _line(plan: Plan, site: Site) -> str:
    name, rate = plan.structure.name, max(site.rate, site.own_rate)
    where = f"{_PLACES[site.place]} {name(site.layer)}"
    if site.dropout == "FD-1":
        where = f"attention weights of {name(site.detail)}"
    own = ""
    if site.own_rate:
        own = f" (with its own {site.own_rate:g})" if site.added_rate else " (its own)"
    return f"  {site.dropout:<13}{rate:<6g}{where}{own}"
