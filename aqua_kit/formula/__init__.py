"""The one language: causal formulas over a registry of operators."""
