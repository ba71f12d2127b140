"""Posteriors by Hamiltonian Monte Carlo, for any model that has a `Joint`."""
