"""What inference needs of any model."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mvglm.arrays import Array
from mvglm.core.kernel import Block, Kernel
from mvglm.core.maximise import MAXITER, maximise
from mvglm.core.parts import Parts
from mvglm.core.problem import Optimum, Problem
from mvglm.core.rank import Whitening
from mvglm.core.subspace import Subspace
from mvglm.data.design import Design
from mvglm.data.groups import Groups, check_cluster_count, read_groups
from mvglm.data.sample import Sample
from mvglm.errors import Caution, listing
from mvglm.inference.parameters import Name, Parameters
from mvglm.inference.variables import Variables


class Meaning(NamedTuple):
    """What a plot says of a model's coefficients."""

    headings: dict[Any, str]  # of each equation
    title: str  # of the headings
    coloured: list[Any]  # the labels that have a colour each, the same in every plot
    ordered: bool
    log_odds: bool
    remark: str


class Specification(ABC):
    """A model of particular data, ready to be estimated."""

    title: str
    response_name: str
    sample: Sample
    designs: list[Design]  # of the linear predictor
    equations: list[Any]  # the categories or alternatives that shared slopes apply to
    parameters: Parameters
    terms: dict[str, frozenset[Any]]  # a term is marginal to those whose factors include its own
    nobs: float
    mean_weight: float  # of the sampling weights, whose unit is arbitrary; 1 without them
    runaway_remedy = "Simplify the model."
    has_score_tests = True
    has_expected_information = True

    # The likelihood

    @property
    @abstractmethod
    def problem(self) -> Problem[Kernel]:
        """The likelihood, with the usual start."""

    def problem_at(self, optimum: Optimum) -> Problem[Kernel]:
        """The likelihood whose maximum this is."""
        return self.problem.with_kernel(direction=optimum.direction)

    def maximise(
        self,
        space: Subspace | None = None,
        starts: tuple[Array, ...] = (),
        maxiter: int = MAXITER,
        progress: bool = False,
    ) -> Optimum:
        """Fit, within ``space`` if given, from the best of ``starts`` and the usual start."""
        return maximise(self.problem.within(space, starts), maxiter)

    def score_variance(self, measured: Array, optimum: Optimum) -> Array:
        """The variance of the score, from the scores' products or their expectation."""
        return measured

    @property
    def has_sampling_weights(self) -> bool:
        return "weights" in self.sample.roles

    @property
    def effective_size(self) -> float:
        """Kish's, for a model with sampling weights."""
        total, squares = self.sample.learnt.recall(
            "weight sums", lambda: self.problem.blocks.total(_weight_sums)
        )
        return float(total**2 / squares)

    def read_groups(self, groups: Any) -> Groups:
        """Cluster ids from a column name, a Series or an array."""
        found = read_groups(self.sample.source, groups)
        if (codes := found.codes) is not None:  # before a fit that may be long
            check_cluster_count(found.name, int(np.count_nonzero(np.bincount(codes + 1)[1:])))
        return found

    @abstractmethod
    def clustered_blocks(self, groups: Groups) -> Parts[Block]:
        """Blocks whose units carry cluster ids."""

    # Smaller models

    @abstractmethod
    def null_fit(self) -> tuple[float, int]:
        """The log-likelihood and the number of parameters of the model without covariates."""

    def null_space(self) -> Subspace:
        """The parameters under which no term matters."""
        return self.without_terms(set(self.terms))

    def without_terms(self, terms: set[str]) -> Subspace:
        """The parameters of the model that lacks these terms."""
        kept = [name.term not in terms for name in self.parameters.names]
        return self.problem.space.within(self.parameters.from_public[:, kept])

    def zero_variances(self, kept: Collection[str]) -> Array:
        """For each variance that a model of the ``kept`` labels lacks: if it has covariances."""
        return np.empty(0, dtype=bool)

    def without_outcomes(self, drop: list[Any]) -> Problem[Kernel] | None:
        """If irrelevant alternatives do not matter: the likelihood of choices among the rest."""
        return None

    @property
    def is_identified_without_terms(self) -> bool:
        """A nest's λ, for one, is not."""
        return True

    @property
    @abstractmethod
    def fewest_events(self) -> float:
        """The subjects in the rarest outcome that has slopes of its own; inf if none has."""

    def profiled(self, labels: list[str]) -> list[str]:
        """The parameters to profile: those asked for, or else all that can be."""
        return labels or list(self.parameters.labels)

    # In words

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.sample)

    @property
    @abstractmethod
    def description(self) -> str:
        """The formula, and the options that set the model apart."""

    @abstractmethod
    def placement(self, name: Name) -> tuple[str, str]:
        """The heading under which a summary lists a parameter, and its label there."""

    @abstractmethod
    def meaning(self) -> Meaning:
        """How to read the coefficients."""

    @abstractmethod
    def cautions(self) -> list[Caution]:
        """What is doubtful about the data or the design."""

    def review(self, optimum: Optimum) -> list[Caution]:
        """What is doubtful about a fit; raises if it is no valid model."""
        return []

    @abstractmethod
    def explain_separation(self, optimum: Optimum) -> tuple[list[Any], list[str], str]:
        """The outcomes that a limiting fit rules out, for whom it does, and the remedy."""

    # Saving

    def learn_for_storage(self) -> None:
        """Ask the rows for all that a fit is to answer without them; see `data.learnt`."""
        self.sample.learn_for_storage(self.nobs)
        self.variables.learn_for_storage(self.nobs)
        # These decide which test is the default.
        _ = self.fewest_events, self.has_sampling_weights and self.effective_size


SpecT = TypeVar("SpecT", bound=Specification, covariant=True)


def one_level_cautions(design: Design) -> list[Caution]:
    """Name the terms that have no column."""
    if not design.constant_terms:
        return []
    message = f"{listing(design.constant_terms)} has only one level, so it has no estimate."
    return [Caution("IdentificationWarning", message)]


def aliasing_cautions(names: list[str], whitening: Whitening, where: str = "") -> list[Caution]:
    """Name each aliased column and what determines it."""
    aliased = [name for name, kept in zip(names, whitening.kept, strict=True) if not kept]
    sentences = []
    for name, combination in zip(aliased, whitening.dependencies, strict=True):
        used = np.flatnonzero(combination)
        if not len(used):
            sentences.append(f"{name} is zero in every row (an empty cell)")
        elif [names[i] for i in used] == ["Intercept"]:
            sentences.append(f"{name} is constant")
        else:
            parts = [f"{combination[i]:.6g}*{names[i]}".removesuffix("*Intercept") for i in used]
            total = " + ".join(part.removeprefix("1*") for part in parts[:8])
            total = total.replace("+ -1*", "- ").replace("+ -", "- ")
            sentences.append(f"{name} = {total}{' + ...' if len(parts) > 8 else ''}")
    if not sentences:
        return []
    message = (
        f"Aliased columns{where} were dropped, and their estimates are NaN: "
        f"{listing(sentences, 8, quote=False)}. Remove terms or merge levels to be rid of this."
    )
    return [Caution("IdentificationWarning", message)]


def _weight_sums(block: Block) -> Array:
    return np.array([block.weights.sum(), np.asarray(block.squares).sum()])
