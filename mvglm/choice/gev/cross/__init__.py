"""The cross-nested logit."""
