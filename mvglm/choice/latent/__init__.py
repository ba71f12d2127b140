"""The latent class logit."""
