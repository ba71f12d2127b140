"""The nested and cross-nested logit, and the ordered GEV."""
