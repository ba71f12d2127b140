"""Log-likelihoods and their derivatives. Arrays in, frozen records out."""
