"""From a frame and formulas to clean arrays. The only importer of patsy."""
