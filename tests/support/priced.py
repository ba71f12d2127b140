"""Choices by people with known amounts of money, and their likelihood by brute force."""

import numpy as np
from simulated_panels import PlainMixedLogit, coefficient, panel_of

import mvglm

FORMULA = "chosen ~ 0 + x1 + x2"


def priced(scale, amounts, people, sets, seed=0, **shape):
    """V = scale · (w1·x1 + w2·x2 − x0); each is a number, or (distribution, location, spread)."""
    rng = np.random.default_rng(seed)
    s, *w = (
        np.full(people, term) if np.isscalar(term) else coefficient(*term, rng, people)
        for term in (scale, *amounts)
    )
    return panel_of(np.column_stack([-s, *(s * one for one in w)]), sets, rng, **shape)


def in_money(data, formula=FORMULA, **options):
    """The mixed logit if there is ``random=``, and otherwise the conditional logit."""
    options = {"case": "case", "alt": "alt", "wtp_space": "x0"} | options
    if "random" not in options:
        return mvglm.ConditionalLogit.from_formula(formula, data, **options)
    return mvglm.MixedLogit.from_formula(formula, data, panel="person", **options)


class PlainWtpLogit(PlainMixedLogit):
    """The parameters are x1, x2, the scale, and then the spreads with the scale's first."""

    def __init__(self, data, random, nodes):
        super().__init__(data, {k.replace("scale", "x0"): v for k, v in random.items()}, nodes)

    def amounts(self, params):
        """The scale and the two w, (3, grid)."""
        return super().tastes(np.r_[params[2], params[:2], params[3:]])

    def tastes(self, params):
        scale, *w = self.amounts(params)
        return scale * np.array([-np.ones_like(scale), *w])
